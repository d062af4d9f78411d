//! SMTP.

use std::time::{Duration, UNIX_EPOCH};

use lettre::message::header::ContentType;
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};

use super::sender::Sender;
use crate::config::lab::Mail;
use crate::lab::alarms::Message;
use crate::limits::file::read_named;
use crate::net::Url;
use crate::store::on_disk;

pub async fn send(sender: &Sender, server: &Mail, message: &Message) -> Result<(), String> {
    let failed =
        |cause: &dyn std::error::Error| format!("{}:{}: {cause}", server.host, server.port);
    let mut mail = lettre::Message::builder()
        .from(server.from.clone())
        .subject(sender.title(message))
        .date(UNIX_EPOCH + Duration::from_millis(message.time))
        // The same on each try, so that a mailbox can drop a second copy.
        .message_id(Some(format!("<{}@{}>", message.id, server.from.email.domain())))
        .header(ContentType::TEXT_PLAIN);
    for recipient in &server.to {
        mail = mail.to(recipient.clone());
    }
    let mail = mail.body(sender.text(message)).map_err(|cause| failed(&cause))?;

    let password = sender.secret().await?;
    let tls = tls(sender, server, password.is_some()).await?;
    let mut transport = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&server.host)
        .port(server.port)
        .tls(tls);
    if let Some(password) = password {
        let user = sender.channel.user.clone().unwrap_or_else(|| server.from.email.to_string());
        transport = transport.credentials(Credentials::new(user, password));
    }
    transport.build::<Tokio1Executor>().send(mail).await.map(drop).map_err(|cause| failed(&cause))
}

/// Mail may go in the clear within the local network, and a password only within this machine.
async fn tls(sender: &Sender, server: &Mail, has_password: bool) -> Result<Tls, String> {
    let mut parameters = TlsParameters::builder(server.host.clone());
    if let Some(path) = sender.channel.ca_file.clone() {
        let unusable = |cause: &dyn std::error::Error| format!("cannot use ca_file: {cause}");
        let pem = on_disk(move || read_named(&path)).await.map_err(|cause| unusable(&cause))?;
        let root = Certificate::from_pem(pem.as_bytes()).map_err(|cause| unusable(&cause))?;
        parameters = parameters.add_root_certificate(root);
    }
    let parameters = parameters.build_rustls().map_err(|cause| cause.to_string())?;
    let host = &server.host;
    let may_be_clear = match has_password {
        true => {
            host == "localhost" || host.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback())
        }
        false if host.contains(':') => Url::parse(&format!("http://[{host}]"))?.is_local().await,
        false => Url::parse(&format!("http://{host}"))?.is_local().await,
    };
    Ok(match (server.is_wrapped, may_be_clear) {
        (true, _) => Tls::Wrapper(parameters),
        (false, true) => Tls::Opportunistic(parameters),
        (false, false) => Tls::Required(parameters),
    })
}
