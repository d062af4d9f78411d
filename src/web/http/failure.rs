//! A refusal: one message for the client, and perhaps another for the log.

use std::io;
use std::net::SocketAddr;

use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER};
use hyper::{Response, StatusCode};

use crate::access::{AccessError, SecretError};
use crate::limits::web::RETRY_AFTER_SECONDS;
use crate::limits::{KIB, MIB};
use crate::net::pipe::Pipe;
use crate::store::disk::{NoRoom, is_full};

pub type Outcome = Result<Response<Pipe>, Failure>;

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    message: String,
    logged: Option<String>,
    /// The cause, beside a `message` whose words are fixed.
    detail: Option<Box<str>>,
    is_plain: bool,
    headers: Vec<(HeaderName, HeaderValue)>,
    cause: Option<Box<Cause>>,
}

/// The causes that have a field of their own in Fisk's log.
#[derive(Debug, Default)]
pub struct Cause {
    pub origin: Option<String>,
    pub host: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Wording {
    /// One line, as Fisk's routes answer.
    Text,
    /// `{"error":…}`, as Iris's do.
    Json,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let (message, headers) = (message.into(), Vec::new());
        Self { status, message, logged: None, detail: None, is_plain: false, headers, cause: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn too_large(message: impl Into<String>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
            .with_header(RETRY_AFTER, HeaderValue::from_static(RETRY_AFTER_SECONDS))
    }

    pub fn shutting_down() -> Self {
        Self::unavailable("the box is shutting down")
    }

    pub fn body_over(bytes_max: u64) -> Self {
        let (unit, name) = if bytes_max >= MIB as u64 { (MIB, "MiB") } else { (KIB, "KiB") };
        let limit = bytes_max / unit as u64;
        Self::too_large(format!("the request's body is larger than the limit of {limit} {name}"))
    }

    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    /// For a route whose clients expect these very words for a 400. The log keeps the cause.
    pub fn worded(self, words: &str) -> Self {
        match self.status {
            StatusCode::BAD_REQUEST => Self {
                logged: self.logged.or(Some(self.message)),
                message: words.into(),
                detail: None,
                ..self
            },
            _ => self,
        }
    }

    /// As [`Failure::worded`], for any status, and the client too is told the cause.
    pub fn in_words(self, status: StatusCode, words: &str) -> Self {
        match self.status == status {
            true => Self {
                detail: Some(self.message.as_str().into()),
                logged: Some(self.message),
                message: words.into(),
                ..self
            },
            false => self,
        }
    }

    pub fn in_plain_text(self) -> Self {
        Self { is_plain: true, ..self }
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn because(self, cause: Cause) -> Self {
        Self { cause: Some(Box::new(cause)), ..self }
    }

    pub fn respond(self, wording: Wording, remote: SocketAddr) -> Response<Pipe> {
        let (status, error) = (self.status.as_u16(), self.logged.as_ref().unwrap_or(&self.message));
        let Cause { origin, host } = *self.cause.unwrap_or_default();
        match status {
            404 => tracing::debug!(channel = "web", status, error, %remote, "Refusing a request"),
            _ => tracing::warn!(
                channel = "web", status, origin, host, error, %remote,
                "Refusing a request"
            ),
        }
        let (media_type, body) = match if self.is_plain { Wording::Text } else { wording } {
            Wording::Text => {
                let detail = self.detail.map(|detail| format!(": {detail}")).unwrap_or_default();
                (
                    "text/plain; charset=utf-8",
                    (self.message + &detail).replace(char::is_control, " ") + "\n",
                )
            }
            Wording::Json => {
                let mut body = serde_json::json!({ "error": self.message });
                if let Some(detail) = self.detail {
                    body["cause"] = String::from(detail).into();
                }
                ("application/json", body.to_string())
            }
        };
        let mut response = Response::new(Pipe::whole(body));
        *response.status_mut() = self.status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        response.headers_mut().extend(self.headers);
        response
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        let status = match cause.kind() {
            _ if cause.get_ref().is_some_and(|inner| inner.is::<NoRoom>()) => {
                StatusCode::INSUFFICIENT_STORAGE
            }
            io::ErrorKind::FileTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            io::ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
            io::ErrorKind::NotConnected => return Self::unavailable(cause.to_string()),
            // The cause may hold paths, which are the owner's business.
            kind => {
                let failure = match is_full(&cause) {
                    true => Self::new(StatusCode::INSUFFICIENT_STORAGE, "the box's disk is full"),
                    false => Self::new(
                        StatusCode::INTERNAL_SERVER_ERROR,
                        format!("the box's storage failed ({kind}); its log says more"),
                    ),
                };
                return Self { logged: Some(cause.to_string()), ..failure };
            }
        };
        Self::new(status, cause.to_string())
    }
}

impl From<AccessError> for Failure {
    fn from(error: AccessError) -> Self {
        let message = error.to_string();
        match error {
            AccessError::Refused(_) => Self::bad_request(message),
            AccessError::Missing(_) => Self::not_found(message),
            AccessError::Wrong(_) => Self::new(StatusCode::UNAUTHORIZED, message),
            AccessError::TooSoon(wait) => Self::new(StatusCode::TOO_MANY_REQUESTS, message)
                .with_header(RETRY_AFTER, wait.as_secs().into()),
            AccessError::Storage(cause) => cause.into(),
        }
    }
}

impl From<SecretError> for Failure {
    fn from(error: SecretError) -> Self {
        let message = error.to_string();
        match error {
            SecretError::Refused(_) => Self::bad_request(message),
            SecretError::Taken(_) => Self::new(StatusCode::CONFLICT, message),
            SecretError::Missing(_) => Self::not_found(message),
            SecretError::Withheld(_) => Self::forbidden(message),
            SecretError::Storage(cause) => cause.into(),
        }
    }
}
