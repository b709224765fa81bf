//! The statements and parameters that the demo server uses.

pub const SELECT_USER: &str = "SELECT * FROM users WHERE id = ?";
pub const ADD_TO_BALANCE: &str = "UPDATE users SET balance = balance + ? WHERE id = ?";
pub const SLEEP: &str = "SELECT SLEEP(?)";

const USERS: i32 = 10_000;

pub fn random_user() -> i32 {
    fastrand::i32(1..=USERS)
}

/// The parameters of the debit and of the credit. Rows are locked in order of id, so transfers never deadlock.
pub fn random_transfer() -> [(i32, i32); 2] {
    let from = fastrand::i32(1..USERS);
    [(-1, from), (1, fastrand::i32(from + 1..=USERS))]
}
