use bytes::Bytes;
use tokio_tungstenite::tungstenite;

/// A whole WebSocket message: text if made from a string, binary if from bytes. Cloning it does not copy it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message(pub(crate) tungstenite::Message);

impl Message {
    /// The text, unless the message is binary.
    pub fn text(&self) -> Option<&str> {
        match &self.0 {
            tungstenite::Message::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The data of either kind of message.
    pub fn bytes(&self) -> Bytes {
        self.0.clone().into_data()
    }
}

macro_rules! message_from {
    ($($source:ty => $kind:ident),*) => {$(
        impl From<$source> for Message {
            fn from(data: $source) -> Self {
                Self(tungstenite::Message::$kind(data))
            }
        }
    )*};
}

message_from!(String => text, &str => text, Vec<u8> => binary, Bytes => binary);
