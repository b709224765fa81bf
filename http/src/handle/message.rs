use bytes::Bytes;
use tungstenite::Utf8Bytes;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use super::peer::Queued;

/// A whole WebSocket message: text if made from a string, binary if from bytes. Cloning it does not copy it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message(pub(crate) Content);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Content {
    Text(Utf8Bytes),
    Binary(Bytes),
}

impl Message {
    /// The text, unless the message is binary.
    pub fn text(&self) -> Option<&str> {
        match &self.0 {
            Content::Text(text) => Some(text),
            Content::Binary(_) => None,
        }
    }

    /// The data of either kind of message.
    pub fn bytes(&self) -> Bytes {
        Queued::from(self.clone()).payload
    }
}

impl From<Message> for Queued {
    fn from(message: Message) -> Self {
        match message.0 {
            Content::Text(text) => Self { opcode: OpCode::Data(Data::Text), payload: text.into() },
            Content::Binary(payload) => Self { opcode: OpCode::Data(Data::Binary), payload },
        }
    }
}

macro_rules! message_from {
    ($($source:ty => $kind:ident),*) => {$(
        impl From<$source> for Message {
            fn from(data: $source) -> Self {
                Self(Content::$kind(data.into()))
            }
        }
    )*};
}

message_from!(String => Text, &str => Text, Vec<u8> => Binary, Bytes => Binary);
