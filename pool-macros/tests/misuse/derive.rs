use may_swoole::pool::FromRow;

#[derive(FromRow)]
struct Unnamed(u32);

#[derive(FromRow)]
struct UnknownOption {
    #[row(name = "a")]
    id: u32,
}

#[derive(FromRow)]
struct SameColumn {
    id: u32,
    #[row(rename = "id")]
    other: u32,
}

#[derive(FromRow)]
#[row(rename = "a")]
struct Misplaced {
    id: u32,
}

fn is_row<T: FromRow>() {}

// Users of the structs add no errors of their own.
fn main() {
    is_row::<Unnamed>();
    is_row::<UnknownOption>();
}
