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
        let uri: Uri = text.trim().parse().map_err(|cause| format!("is not a URL ({cause})"))?;
        let (secure, authority) = match (uri.scheme_str(), uri.authority()) {
            (Some("https"), Some(authority)) => (true, authority),
            (Some("http"), Some(authority)) => (false, authority),
            _ => return Err("must begin with http:// or https://".into()),
        };
        if authority.as_str().contains('@') {
            return Err("must not hold a user name or password".into());
        }
        let port = match authority.as_str()[authority.host().len()..].trim_start_matches(':') {
            "" if secure => 443,
            "" => 80,
            digits => digits.parse().map_err(|_| "has a port that is not from 0 to 65535")?,
        };
        let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        if host.is_empty() {
            return Err("names no host".into());
        }
        let (path, query) = (uri.path().to_owned(), uri.query().map(str::to_owned));
        Ok(Self { secure, host, port, authority: authority.to_string(), path, query })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// Host and port as they were written: what messages call the server.
    pub fn authority(&self) -> &str {
        &self.authority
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
            ("localhost:11434", "must begin with http"),
            ("ftp://pi", "must begin with http"),
            ("http://me:secret@pi", "user name or password"),
            ("http://pi:70000", "port"),
            ("http://p i", "is not a URL"),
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
