//! `expose.agent.web` and `tls`: where the box listens and what it is called.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use rustls::pki_types::DnsName;

use super::Overrides;
use super::syntax::fault::Fault;
use super::syntax::field::Field;
use super::syntax::url;

#[derive(Clone, Debug)]
pub struct Web {
    pub listen: SocketAddr,
    /// Plain HTTP, for the trust page, the root certificate and a redirect.
    pub http_listen: Option<SocketAddr>,
    /// With a leading slash and no trailing one; `/` becomes empty.
    pub base_path: String,
    /// Spelled as browsers send them.
    pub origins: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Tls {
    /// Host names in lower case, and IP addresses.
    pub names: Vec<String>,
    /// Both or neither.
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

pub(super) fn read(expose: Field, overrides: &Overrides) -> Result<Web, Fault> {
    let agent =
        expose.with_keys("agent")?.get("agent").with_keys("web mcp a2a jobs slack tools")?;
    let web = agent.get("web").with_keys("listen http_listen base_path origins")?;
    let flag = overrides.listen.as_deref().map(address).transpose();
    let flag = flag.map_err(|cause| Fault::anywhere(format!("--listen {cause}")))?;
    let listen = flag.or(web.get("listen").parsed(address)?);
    Ok(Web {
        listen: listen.unwrap_or((Ipv4Addr::LOCALHOST, 8443).into()),
        http_listen: web.get("http_listen").parsed(address)?,
        base_path: web.get("base_path").parsed(base_path)?.unwrap_or("/fisk/v1".into()),
        origins: web.get("origins").each(origin)?,
    })
}

fn address(text: &str) -> Result<SocketAddr, String> {
    // As in Go, a missing host means every interface.
    let host = if text.starts_with(':') { "0.0.0.0" } else { "" };
    let found = format!("{host}{text}").to_socket_addrs().ok();
    found.and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6)).ok_or_else(|| {
        format!("must be an address and port such as 127.0.0.1:8443 or [::]:443, not `{text}`")
    })
}

fn base_path(text: &str) -> Result<String, String> {
    let path = text.trim_end_matches('/');
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    let segment = |name: &str| !matches!(name, "" | "." | "..") && name.bytes().all(plain);
    match text.starts_with('/') && path.split('/').skip(1).all(segment) {
        true => Ok(path.to_owned()),
        false => Err(format!("must be a plain path that starts with a slash, not `{text}`")),
    }
}

fn origin(field: &Field) -> Result<String, Fault> {
    let text = field.required()?.to_ascii_lowercase();
    let bare = text.split_once("://").is_some_and(|(scheme, host)| {
        // Any scheme will do: packaged apps have origins such as `capacitor://localhost`.
        !scheme.is_empty()
            && !text.contains('*')
            && !host.contains(['/', '?', '#'])
            && url::parse(&format!("http://{host}")).is_ok()
    });
    if !bare {
        return Err(field.fault(format!(
            "must be a scheme and host such as https://lab.example:3000, with no `*`, user, path \
             or trailing slash, not `{text}`"
        )));
    }
    let implied_port = match text.split_once(':') {
        Some(("https", _)) => ":443",
        Some(("http", _)) => ":80",
        _ => "",
    };
    Ok(text.strip_suffix(implied_port).unwrap_or(&text).to_owned())
}

pub(super) fn read_tls(tls: Field) -> Result<Tls, Fault> {
    let tls = tls.with_keys("names cert_file key_file")?;
    let cert_file = tls.get("cert_file").existing_file()?;
    let key_file = tls.get("key_file").existing_file()?;
    if cert_file.is_some() != key_file.is_some() {
        return Err(tls.fault("needs both `cert_file` and `key_file`, or neither"));
    }
    Ok(Tls { names: tls.get("names").each(name)?, cert_file, key_file })
}

fn name(field: &Field) -> Result<String, Fault> {
    let text = field.required()?;
    if let Ok(address) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(address.to_string());
    }
    match DnsName::try_from(text) {
        Ok(_) => Ok(text.trim_end_matches('.').to_ascii_lowercase()),
        Err(_) => Err(field.fault(format!(
            "must be a host name or an IP address, with no scheme, port or `*`, not `{text}`"
        ))),
    }
}
