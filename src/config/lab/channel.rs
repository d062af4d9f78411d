//! `notify`: the channels that messages go to; and `heartbeat`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hyper::Uri;
use lettre::message::Mailbox;

use super::{Head, head, interval, names, one_of, refuse};
use crate::config::syntax::fault::Fault;
use crate::config::syntax::field::Field;
use crate::config::syntax::url;
use crate::config::{Secret, is_plain_name};
use crate::limits::lab::{
    HEARTBEAT_DEFAULT, HEARTBEAT_INTERVAL_MAX, NTFY_HEARTBEAT_DEFAULT, RECIPIENTS_MAX,
};

/// ntfy takes topics of 64 bytes, and the reply topic adds `-ack`.
const TOPIC_BYTES_MAX: usize = 60;

#[derive(Debug)]
pub struct Channel {
    pub head: Head,
    pub transport: Transport,
    /// The name of a stored secret: a token, or the password of `user`.
    pub secret: Option<String>,
    pub user: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub allow_http: bool,
}

/// Whoever knows a topic's or a webhook's address can usually post to it.
#[derive(Debug)]
pub enum Transport {
    Ntfy(Secret),
    Webhook(Secret),
    Smtp(Mail),
}

#[derive(Debug)]
pub struct Mail {
    pub host: String,
    pub port: u16,
    /// TLS from the first byte, in place of STARTTLS.
    pub is_wrapped: bool,
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
}

#[derive(Clone, Debug)]
pub struct Heartbeat {
    pub target: HeartbeatTarget,
    pub every: Duration,
}

#[derive(Clone, Debug)]
pub enum HeartbeatTarget {
    Url {
        url: Secret,
        allow_http: bool,
    },
    /// A channel's name. It may be one that was made in the console.
    Ntfy(String),
}

impl Heartbeat {
    pub fn channel(&self) -> Option<&str> {
        match &self.target {
            HeartbeatTarget::Url { .. } => None,
            HeartbeatTarget::Ntfy(name) => Some(name),
        }
    }
}

impl Channel {
    pub fn is_ntfy(&self) -> bool {
        matches!(self.transport, Transport::Ntfy(_))
    }
}

impl Transport {
    pub fn key(&self) -> &'static str {
        match self {
            Self::Ntfy(_) => "ntfy",
            Self::Webhook(_) => "webhook",
            Self::Smtp(_) => "smtp",
        }
    }
}

pub(super) fn read(field: Field) -> Result<Channel, Fault> {
    let field = field.with_keys("name ntfy webhook smtp from to secret user ca_file allow_http")?;
    let transport = match one_of(&field, &["ntfy", "webhook", "smtp"])? {
        Some("ntfy") => Transport::Ntfy(topic(&field.get("ntfy"))?),
        Some("webhook") => Transport::Webhook(address(&field.get("webhook"))?),
        Some(_) => Transport::Smtp(mail(&field)?),
        None => return Err(field.fault("needs `ntfy`, `webhook` or `smtp`")),
    };
    match transport {
        Transport::Smtp(_) => refuse(&field, "allow_http", "cannot go with `smtp`")?,
        _ => refuse(&field, "from to", "goes only with `smtp`")?,
    }
    let secret = field.get("secret").parsed(|name| match is_plain_name(name) {
        true => Ok(name.to_owned()),
        false => Err("must be the name of a stored secret, not its value".into()),
    })?;
    if secret.is_none() {
        refuse(&field, "user", "needs a `secret` for its password")?;
    }
    Ok(Channel {
        head: head(&field)?,
        user: field.get("user").text()?,
        ca_file: field.get("ca_file").path()?,
        allow_http: field.get("allow_http").flag()?.unwrap_or(false),
        transport,
        secret,
    })
}

fn address(field: &Field) -> Result<Secret, Fault> {
    let address = field.expanded()?;
    url::parse(address.expose()).map_err(|cause| field.fault(cause))?;
    Ok(address)
}

fn topic(field: &Field) -> Result<Secret, Fault> {
    let address = url::base(field.expanded()?.expose()).map_err(|cause| field.fault(cause))?;
    match address.rsplit_once('/') {
        Some((server, topic))
            if !server.ends_with('/') && is_plain_name(topic) && topic.len() <= TOPIC_BYTES_MAX =>
        {
            Ok(Secret::new(address))
        }
        _ => Err(field.fault(format!(
            "must end in a topic of up to {TOPIC_BYTES_MAX} letters, digits, `-` and `_`, as in \
             https://ntfy.example.org/lab"
        ))),
    }
}

fn mail(field: &Field) -> Result<Mail, Fault> {
    let server = field.get("smtp");
    let malformed = || {
        server.fault(
            "must be an address such as smtp://mail.example.org:587 or smtps://mail.example.org, \
             with no user name or password",
        )
    };
    let uri: Uri = server.expanded()?.expose().trim().parse().map_err(|_| malformed())?;
    let (scheme, authority) = uri.scheme_str().zip(uri.authority()).ok_or_else(malformed)?;
    let usual_port = match &*scheme.to_ascii_lowercase() {
        "smtp" => 25,
        "smtps" => 465,
        _ => return Err(malformed()),
    };
    let port = match authority.as_str().strip_prefix(authority.host()) {
        Some("") => usual_port,
        Some(_) => authority.port_u16().ok_or_else(malformed)?,
        None => return Err(malformed()),
    };
    let mailbox = |text: &str| {
        let parsed = text.trim().parse::<Mailbox>();
        parsed.map_err(|_| format!("must be an address such as lab@example.org, not `{text}`"))
    };
    let from = field.get("from").parsed(mailbox)?;
    let to = names(&field.get("to"))?.unwrap_or_default();
    if !(1..=RECIPIENTS_MAX).contains(&to.len()) {
        return Err(field.get("to").fault(format!("needs 1 to {RECIPIENTS_MAX} addresses")));
    }
    let to: Result<_, _> = to.iter().map(|it| mailbox(it)).collect();
    Ok(Mail {
        host: authority.host().trim_matches(['[', ']']).to_owned(),
        is_wrapped: usual_port == 465 || port == 465,
        from: from.ok_or_else(|| field.get("from").fault("needs a value"))?,
        to: to.map_err(|cause| field.get("to").fault(cause))?,
        port,
    })
}

pub(super) fn read_heartbeat(
    field: Field,
    channels: &[Arc<Channel>],
) -> Result<Option<Heartbeat>, Fault> {
    let field = field.with_keys("url notify every allow_http")?;
    let (target, usual) = match one_of(&field, &["url", "notify"])? {
        None if field.is_set() => return Err(field.fault("needs a `url`, or `notify`")),
        None => return Ok(None),
        Some("url") => {
            let allow_http = field.get("allow_http").flag()?.unwrap_or(false);
            (
                HeartbeatTarget::Url { url: address(&field.get("url"))?, allow_http },
                HEARTBEAT_DEFAULT,
            )
        }
        Some(_) => {
            refuse(&field, "allow_http", "goes only with `url`")?;
            let is_other_kind =
                |name: &str| channels.iter().any(|it| it.head.name == name && !it.is_ntfy());
            match names(&field.get("notify"))?.as_deref() {
                Some([name]) if is_plain_name(name) && !is_other_kind(name) => {
                    (HeartbeatTarget::Ntfy(name.clone()), NTFY_HEARTBEAT_DEFAULT)
                }
                _ => return Err(field.get("notify").fault("must name one ntfy channel")),
            }
        }
    };
    match interval(&field.get("every"))?.unwrap_or(usual) {
        every if every > HEARTBEAT_INTERVAL_MAX => {
            Err(field.get("every").fault("must be at most 1d"))
        }
        every => Ok(Some(Heartbeat { target, every })),
    }
}
