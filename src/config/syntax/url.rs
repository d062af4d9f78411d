//! Addresses of other servers.

use hyper::Uri;

const CREDENTIALS: &str = "must not hold a user name or password";

/// An `http` or `https` address with a host. The error never repeats it, as it may hold a secret.
pub fn parse(text: &str) -> Result<Uri, String> {
    let malformed = || "must be an address such as https://host or http://127.0.0.1:11434".into();
    let uri: Uri = text.trim().parse().map_err(|_| malformed())?;
    let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
        return Err(malformed());
    };
    if authority.as_str().contains('@') {
        return Err(CREDENTIALS.into());
    }
    if authority.host().trim_matches(['[', ']']).is_empty() {
        return Err(malformed());
    }
    match authority.as_str().strip_prefix(authority.host()).unwrap_or("?") {
        "" => Ok(uri),
        ":" => Err("has no port after its `:`".into()),
        _ if authority.port_u16().is_some_and(|port| port > 0) => Ok(uri),
        // What looks like a port is then the start of a password.
        _ if text.contains('@') => Err(CREDENTIALS.into()),
        rest => Err(rest.strip_prefix(':').map_or_else(malformed, |port| {
            format!("has the port `{port}`, which is not a number from 1 to 65535")
        })),
    }
}

/// An address that paths are added to, without its trailing slash.
pub fn base(text: &str) -> Result<String, String> {
    parse(text)?;
    if text.contains(['?', '#']) {
        return Err("must not hold a query or a fragment".into());
    }
    Ok(text.trim().trim_end_matches('/').to_owned())
}
