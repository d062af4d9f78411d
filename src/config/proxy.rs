//! `proxy` and `no_proxy`, and the variables that other programs read for them.

use std::sync::Arc;

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::syntax::fault::Fault;
use super::syntax::field::Field;
use super::syntax::url;

const MALFORMED: &str = "must be an address such as http://proxy.example.org:3128 or \
    http://user:password@host:3128, with `@`, `/` and `#` in a password as %40, %2F and %23";

/// Which proxy carries HTTP to a server beyond the local network. By default, none.
#[derive(Clone, Debug, Default)]
pub struct Proxy(Option<Arc<Rules>>);

#[derive(Debug)]
struct Rules {
    matcher: Matcher,
    /// The variables for `http` and `https`, where they hold no usable address.
    unusable: [Option<&'static str>; 2],
}

/// Stands in for an unusable address, so that the matcher still applies its exceptions.
const STAND_IN: &str = "http://unusable.invalid";

impl Proxy {
    /// The proxy for `server`. The error names a variable that cannot be used. That fails only
    /// the requests that need it, since the variable may be meant for other programs.
    pub fn to(&self, server: &Uri) -> Option<Result<Intercept, String>> {
        let rules = self.0.as_ref()?;
        let proxy = rules.matcher.intercept(server)?;
        Some(match rules.unusable[usize::from(server.scheme_str() == Some("https"))] {
            Some(name) => Err(format!("{name} {MALFORMED}; or set `proxy: none`")),
            None => Ok(proxy),
        })
    }
}

pub(super) fn read(root: &Field) -> Result<Proxy, Fault> {
    let variable = |names: [&'static str; 2]| {
        names.into_iter().find_map(|name| {
            let value = (root.reading.variable)(name)?.trim().to_owned();
            (!value.is_empty()).then_some((name, value))
        })
    };
    let mut exceptions = root.get("no_proxy").texts()?;
    exceptions.extend(variable(["no_proxy", "NO_PROXY"]).map(|(_, list)| list));
    let chosen = match from_key(&root.get("proxy"))? {
        Some(address) if address.eq_ignore_ascii_case("none") => [None, None],
        Some(address) => [Some(("proxy", address.clone())), Some(("proxy", address))],
        None => [["http_proxy", "HTTP_PROXY"], ["https_proxy", "HTTPS_PROXY"]].map(variable),
    };
    if chosen == [None, None] {
        return Ok(Proxy::default());
    }
    let [http, https] = chosen.map(|chosen| match chosen {
        Some((name, address)) if !is_usable(&address) => (STAND_IN.to_owned(), Some(name)),
        chosen => (chosen.map(|(_, address)| address).unwrap_or_default(), None),
    });
    // Browsers write `*.example.org` for what the matcher knows as `.example.org`.
    let exceptions = exceptions.join(",").replace("*.", ".");
    let matcher = Matcher::builder().http(http.0).https(https.0).no(exceptions).build();
    Ok(Proxy(Some(Arc::new(Rules { matcher, unusable: [http.1, https.1] }))))
}

fn from_key(field: &Field) -> Result<Option<String>, Fault> {
    if field.text()?.is_none() {
        return Ok(None);
    }
    match field.expanded()?.0.trim() {
        address if is_usable(address) => Ok(Some(address.to_owned())),
        _ => Err(field.fault(MALFORMED)),
    }
}

/// The matcher passes over what it cannot read, and requests would then go direct in silence.
fn is_usable(address: &str) -> bool {
    let matcher = Matcher::builder().all(address).build();
    matcher.intercept(&Uri::from_static("http://server")).is_some_and(|proxy| {
        url::parse(&proxy.uri().to_string()).is_ok()
            && proxy.basic_auth().is_some() == address.contains('@')
    })
}

#[cfg(test)]
mod tests {
    use crate::config::{Config, Overrides};

    /// The proxy that `server` gets, or why there is none to use.
    fn route(yaml: &str, variables: &[(&str, &str)], server: &str) -> String {
        let variable =
            |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        match Config::parse(yaml, None, &Overrides::default(), &variable) {
            Err(fault) => fault.to_string(),
            Ok(config) => match config.llm.proxy.to(&server.parse().unwrap()) {
                None => "direct".into(),
                Some(Ok(proxy)) => proxy.uri().to_string(),
                Some(Err(cause)) => cause,
            },
        }
    }

    #[test]
    fn the_key_wins_over_the_variables_and_exceptions_add_up() {
        let set = [("HTTPS_PROXY", " a:1\r"), ("https_proxy", ""), ("NO_PROXY", "x.org, *.y.org")];
        for (yaml, server, expected) in [
            ("", "https://m.org", "http://a:1/"),
            ("proxy: ''", "https://m.org", "http://a:1/"),
            ("", "http://m.org", "direct"),
            ("", "https://api.X.org", "direct"),
            ("", "https://api.y.org", "direct"),
            ("proxy: None", "https://m.org", "direct"),
            ("proxy: HTTP://me:p%40ss@b:2/", "http://m.org", "http://b:2/"),
            ("proxy: b:2\nno_proxy: [192.0.2.0/24]", "https://192.0.2.7", "direct"),
            ("proxy: b:2\nno_proxy: [192.0.2.0/24]", "https://x.org", "direct"),
        ] {
            assert_eq!(route(yaml, &set, server), expected, "{yaml} {server}");
        }
    }

    #[test]
    fn an_unusable_address_is_named_and_not_repeated() {
        for bad in ["socks5://hush:1", "http://hush:70000", "http://a:hu@sh@b", "http://a:1/hush@b"]
        {
            let in_file = route(&format!("proxy: {bad}"), &[], "https://m.org");
            assert!(in_file.starts_with("line 1: `proxy` must be an address"), "{in_file}");
            let set = [("https_proxy", bad), ("no_proxy", "x.org")];
            let in_variable = route("", &set, "https://m.org");
            assert!(in_variable.starts_with("https_proxy must be an address"), "{in_variable}");
            assert!(!(in_file + &in_variable).contains("hush"));
            assert_eq!(route("", &set, "https://x.org"), "direct");
        }
    }
}
