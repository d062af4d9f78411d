//! JSON written in pieces, so that no long text in it is held whole.

use std::io;

use serde_json::Value;

use crate::journal::TextReader;
use crate::net::pipe::Sink;
use crate::record::Text;

pub struct JsonWriter {
    pub sink: Sink,
    pub texts: TextReader,
}

impl JsonWriter {
    pub fn open_object(&self, first_fields: Value) {
        let json = first_fields.to_string();
        self.sink.raw(json.strip_suffix('}').expect("fields come as an object"));
    }

    pub fn key(&self, name: &str) {
        self.sink.raw(",");
        self.sink.json(name);
        self.sink.raw(":");
    }

    pub fn field(&self, name: &str, value: impl Into<Value>) {
        self.key(name);
        self.sink.json(&value.into());
    }

    pub async fn text_field(&mut self, name: &str, text: &Text) -> io::Result<()> {
        self.joined_field(name, std::slice::from_ref(text)).await
    }

    /// One string of all `texts`, each on a new line.
    pub async fn joined_field(&mut self, name: &str, texts: &[Text]) -> io::Result<()> {
        self.key(name);
        self.sink.raw("\"");
        for (index, text) in texts.iter().enumerate() {
            self.sink.raw(if index == 0 { "" } else { "\\n" });
            self.escaped(text).await?;
        }
        self.sink.raw("\"");
        Ok(())
    }

    pub async fn quoted(&mut self, text: &Text) -> io::Result<()> {
        self.sink.raw("\"");
        self.escaped(text).await?;
        self.sink.raw("\"");
        Ok(())
    }

    pub async fn escaped(&mut self, text: &Text) -> io::Result<()> {
        self.texts.open(text);
        while let Some(piece) = self.texts.piece().await? {
            self.sink.escaped(&piece);
            self.sink.room().await;
        }
        Ok(())
    }

    /// Writes stored JSON as it is, but on one line.
    pub async fn verbatim(&mut self, json: &Text) -> io::Result<()> {
        self.texts.open(json);
        while let Some(piece) = self.texts.piece().await? {
            self.sink.raw(piece.replace(['\n', '\r'], " "));
            self.sink.room().await;
        }
        Ok(())
    }
}
