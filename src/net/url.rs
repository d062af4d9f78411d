//! The address of a server that bothy calls.

use hyper::Uri;

/// An `http` or `https` URL. It has no `Display`, since a path or query may hold a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    pub(super) secure: bool,
    pub(super) host: String,
    pub(super) port: u16,
    authority: String,
    path: String,
    query: Option<String>,
}

impl Url {
    /// The error completes a sentence that begins with the name of the setting.
    pub fn parse(text: &str) -> Result<Self, String> {
        Ok(Self::of(&crate::config::parse_url(text)?))
    }

    /// For an address that is known to have a host.
    pub(super) fn of(uri: &Uri) -> Self {
        let (secure, authority) =
            (uri.scheme_str() == Some("https"), uri.authority().expect("it has a host"));
        let port = authority.port_u16().unwrap_or(if secure { 443 } else { 80 });
        let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        let (path, query) = (uri.path().to_owned(), uri.query().map(str::to_owned));
        Self { secure, host, port, authority: authority.to_string(), path, query }
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// Host and port as they were written: what messages call the server.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// Whether it is HTTPS, the host and the port.
    pub fn origin(&self) -> (bool, String, u16) {
        (self.secure, self.host.clone(), self.port)
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// The same server and query, with another path.
    pub fn with_path(&self, path: impl Into<String>) -> Self {
        Self { path: path.into(), ..self.clone() }
    }

    /// Where a `Location` header leads, unless that is another server.
    pub fn redirected(&self, location: &str) -> Option<Self> {
        let scheme = if self.secure { "https" } else { "http" };
        let to = match location.starts_with('/') && !location.starts_with("//") {
            true => Self::parse(&format!("{scheme}://{}{location}", self.authority)),
            false => Self::parse(location),
        };
        to.ok().filter(|to| (to.secure, &to.host, to.port) == (self.secure, &self.host, self.port))
    }

    pub(super) fn uri(&self) -> hyper::http::Result<Uri> {
        let scheme = if self.secure { "https" } else { "http" };
        Uri::builder()
            .scheme(scheme)
            .authority(&*self.authority)
            .path_and_query(self.target())
            .build()
    }

    /// With the port even where it is the scheme's own.
    pub(super) fn host_and_port(&self) -> String {
        match self.host.contains(':') {
            true => format!("[{}]:{}", self.host, self.port),
            false => format!("{}:{}", self.host, self.port),
        }
    }

    pub(super) fn target(&self) -> String {
        match &self.query {
            Some(query) => format!("{}?{query}", self.path),
            None => self.path.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_host_port_and_target() {
        for (text, host, port, target) in [
            ("https://Lab.Example", "lab.example", 443, "/"),
            (" HTTP://[::1]:8080/v1?a=b#c\r\n", "::1", 8080, "/v1?a=b"),
            ("http://pi/", "pi", 80, "/"),
        ] {
            let url = Url::parse(text).unwrap();
            assert_eq!((url.host(), url.port, url.target().as_str()), (host, port, target));
        }
    }

    #[test]
    fn names_what_is_wrong() {
        for (text, cause) in [
            ("localhost:11434", "must be an address such as"),
            ("ftp://pi", "must be an address such as"),
            ("http://me:secret@pi", "user name or password"),
            ("http://pi:70000", "the port `70000`"),
            ("http://pi:11434v1", "the port `11434v1`"),
            ("http://[::1]:0/v1", "the port `0`"),
            ("http://pi:/v1", "no port after its `:`"),
            ("http://me:se/cret@pi", "user name or password"),
            ("http://p i", "must be an address such as"),
            ("http://[]", "must be an address such as"),
        ] {
            assert!(Url::parse(text).err().unwrap().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_redirect_stays_on_its_server() {
        let url = Url::parse("https://pi/mcp").unwrap();
        assert_eq!(url.redirected("/mcp/").unwrap().path(), "/mcp/");
        assert_eq!(url.redirected("https://pi:443/x").unwrap().path(), "/x");
        for elsewhere in ["//other/mcp", "http://pi/mcp", "https://pi:8443/", "https://other/"] {
            assert!(url.redirected(elsewhere).is_none(), "{elsewhere}");
        }
    }
}
