use serde_json::json;

use super::{Param, Params, Quoting, inline, inlined_len};
use crate::{params, sql::Placeholders};

fn inlined_under(quoting: Quoting, sql: &str, params: impl Into<Params>) -> Result<String, String> {
    let (sql, placeholders) = Placeholders::find(sql)?;
    let (arguments, mut out) = (params.into().bind(&placeholders)?, Vec::new());
    inline(&sql, &placeholders, &arguments, quoting, &mut out);
    assert!(out.len() <= sql.len() + arguments.iter().map(inlined_len).sum::<usize>());
    Ok(String::from_utf8(out).unwrap())
}

fn inlined(sql: &str, params: impl Into<Params>) -> String {
    inlined_under(Quoting::default(), sql, params).unwrap_or_else(|problem| problem)
}

#[test]
fn a_literal_never_merges_with_its_neighbours() {
    assert_eq!(inlined("LIMIT?OFFSET?", (1, 2)), "LIMIT 1 OFFSET 2");
    assert_eq!(inlined("x?, @?, 'a'?, ?.5", ("41", "b", "c", 1)), "x '41', @ 'b', 'a' 'c', 1 .5");
    assert_eq!(inlined("5--?, 5-?-?", ("a", -1, -1.5)), "5--'a', 5--1 --1.5e0");
    assert_eq!(inlined("'?' /* ? */ `?` ? -- ?", (vec![0xFF_u8],)), "'?' /* ? */ `?` _binary X'ff' -- ?");
}

#[test]
fn backslashes_follow_the_mode_and_the_character_set() {
    let under = |mode, charset| inlined_under(Quoting::new(mode, charset), "?", (r"中\'\",)).unwrap();
    assert_eq!(under("ANSI_QUOTES", "utf8mb4"), r"'中\\''\\'");
    assert_eq!(under("", "gbk"), r"'中' '\\''\\'");
    assert_eq!(under("ANSI_QUOTES,NO_BACKSLASH_ESCAPES", "gbk"), r"'中\''\'");
}

#[test]
fn names_bind_with_or_without_their_colon() {
    let (id, name) = (1, "b");
    assert_eq!(inlined(":id :b :id", params! { id, name => "x", ":unused" => 0, }), "1 'x' 1");
    assert_eq!(inlined(":id", params! { ":id" => 1 }), "1");
    assert_eq!(inlined("1", params! {}), "1");
    assert_eq!(inlined(":id", params! { ":id" => 1, id }), "parameter `id` is given twice");
    assert_eq!(inlined(":a :b", params! { "a" => 1 }), "parameter `b` is missing");
}

#[test]
fn a_list_is_expanded_or_refused() {
    assert_eq!(inlined("a IN (?)", vec![1_u8, 2]), "a IN (1,2)");
    assert_eq!(inlined("a IN (?) ?", (json!([1, "b", null]), json!([1]))), "a IN (1,'b',NULL) '[1]'");
    assert_eq!(inlined("a IN (0, JSON_LENGTH(?))", (json!([1]),)), "a IN (0, JSON_LENGTH('[1]'))");
    assert_eq!(inlined("a IN (?)", (Param::list(b"ab"),)), "a IN (97,98)");
    assert_eq!(inlined("WHERE t.`a` IN ( ? ) OR b", ([0; 0],)), "WHERE (t.`a` IN ( NULL) AND FALSE) OR b");
    for (problem, cause) in [
        (inlined("a IN (?)", (vec![1_u8, 2],)), "parameter 1 is bytes"),
        (inlined("a = :a", params! { "a" => [1, 2] }), "parameter `a` is a list"),
        (inlined("a IN (0, ?)", ([1, 2],)), "is a list"),
        (inlined("a IN (?)", ([[1], [2]],)), "flat"),
        (inlined("a IN (?)", (json!([[1]]),)), "holds arrays"),
        (inlined("a NOT IN (0, ?)", (json!([1, 2]),)), "is a list"),
        (inlined("a NOT IN ((?))", (json!([1, 2]),)), "is a list"),
        (inlined("a NOT IN (?)", (json!({ "0": 1, "2": 3 }),)), "is a JSON object"),
        (inlined("a NOT IN (?)", vec![json!({ "0": 1, "2": 3 })]), "is a JSON object"),
        (inlined("a IN (?)", ([f64::NAN],)), "NaN"),
    ] {
        assert!(problem.contains(cause), "{problem}");
    }
}

#[test]
fn placeholders_that_a_server_might_not_see_do_not_hold() {
    let holds = |sql, mode, charset| {
        let Quoting { escapes, is_double_byte } = Quoting::new(mode, charset);
        Placeholders::find(sql).unwrap().1.holds_under(escapes, is_double_byte)
    };
    assert!(holds(r"'a\'b' ?", "", "utf8mb4") && !holds(r"'a\'b' ?", "NO_BACKSLASH_ESCAPES", "utf8mb4"));
    assert!(holds(r"'\' ?", "NO_BACKSLASH_ESCAPES", "utf8mb4") && !holds(r"'\' ?", "", "utf8mb4"));
    assert!(holds(r#""a\"b" ?"#, "", "utf8mb4") && !holds(r#""a\"b" ?"#, "ANSI_QUOTES", "utf8mb4"));
    assert!(holds("`中` ?", "", "utf8mb4") && !holds("`中` ?", "", "gbk"));
    assert!(holds("/*!40001 SQL_NO_CACHE */ ?", "", "utf8mb4") && !holds("/*!99999 ? */", "", "utf8mb4"));
    assert!(!holds("? 'open", "", "utf8mb4"));
}
