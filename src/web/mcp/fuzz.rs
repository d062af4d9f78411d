//! What holds for any body of `POST /mcp`.

use hyper::HeaderMap;
use serde_json::{Value, json};

use super::message::Message;

/// A request is answered under its own id, on one line, and its arguments are the ones sent.
pub fn mcp_request(input: &[u8]) {
    let body = String::from_utf8_lossy(input);
    let Ok(Message::Request(request)) = Message::read(&body, &HeaderMap::new()) else { return };
    let (sent, reply) = (body.parse::<Value>().unwrap(), request.reply(json!({})));
    assert_eq!(reply["id"], sent["id"]);
    assert!(!reply.to_string().contains('\n'));
    let arguments = request.arguments.map_or(Value::Null, |json| json.parse().unwrap());
    assert!(arguments == sent["params"]["arguments"] || arguments == json!([]));
}
