//! Addresses of other servers.

use hyper::Uri;

/// An `http` or `https` address with a host. The error never repeats it, as it may hold a secret.
pub fn parse(text: &str) -> Result<Uri, String> {
    let malformed = || "must be an address such as https://host or http://127.0.0.1:11434".into();
    let uri: Uri = text.trim().parse().map_err(|_| malformed())?;
    let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
        return Err(malformed());
    };
    if authority.as_str().contains('@') {
        return Err("must not hold a user name or password".into());
    }
    let bad_port = authority.as_str() != authority.host() && authority.port_u16().is_none();
    if authority.host().trim_matches(['[', ']']).is_empty() || bad_port {
        return Err(malformed());
    }
    Ok(uri)
}

/// An address that paths are added to, without its trailing slash.
pub fn base(text: &str) -> Result<String, String> {
    parse(text)?;
    if text.contains(['?', '#']) {
        return Err("must not hold a query or a fragment".into());
    }
    Ok(text.trim().trim_end_matches('/').to_owned())
}
