//! A private throw-away MariaDB or MySQL server, and a fault relay.
