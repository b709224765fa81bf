use mysql_common::{Value, constants::ColumnType, packets::Column, row::new_row};

use super::{Catalog, Placeholders, Traits, Verb, classify};

fn traits(sql: &str) -> Traits {
    classify(sql, &Catalog::default())
}

/// The flags as letters: leaves State, Repeatable, sHareable, reads Found rows, reads Diagnostics, may Commit.
fn letters(t: Traits) -> String {
    let flags = [t.leaves_state, t.repeatable, t.shareable, t.reads_found_rows, t.reads_diagnostics, t.may_commit];
    "SRHFDC".chars().zip(flags).filter_map(|(letter, is_set)| is_set.then_some(letter)).collect()
}

/// Checks each line of `statements`.
#[track_caller]
fn check(catalog: &Catalog, verb: Verb, expected: &str, statements: &str) {
    let wrong: Vec<_> = statements
        .lines()
        .map(|sql| (sql.trim(), classify(sql, catalog)))
        .map(|(sql, traits)| (sql, traits.verb, letters(traits)))
        .filter(|found| (found.1, found.2.as_str()) != (verb, expected))
        .collect();
    assert!(wrong.is_empty(), "expected {verb:?} {expected:?}, found {wrong:#?}");
}

fn catalog(objects: &[(&str, &str, &str)]) -> Catalog {
    let columns = vec![Column::new(ColumnType::MYSQL_TYPE_BLOB); 3];
    let row = |&(kind, name, text)| new_row([kind, name, text].map(Value::from).into(), columns.clone().into());
    Catalog::from_rows(objects.iter().map(row).collect())
}

#[test]
fn only_some_statements_outdate_what_is_cached() {
    let outdates = |sql| (traits(sql).outdates_prepared, traits(sql).outdates_catalog);
    for sql in ["USE b", "SET sql_mode = ''", "SET @a = 1, NAMES latin1", "EXECUTE s"] {
        assert_eq!(outdates(sql), (true, false), "{sql}");
    }
    for sql in ["CREATE DEFINER = a VIEW v AS SELECT 1", "DROP TRIGGER t", "ALTER TABLE a RENAME b", "GRANT r TO u"] {
        assert_eq!(outdates(sql), (false, true), "{sql}");
    }
    let with_body = "CREATE TRIGGER w BEFORE UPDATE ON t FOR EACH ROW BEGIN DO @v := 1; END";
    assert!(traits(with_body).outdates_catalog && traits(with_body).verb == Verb::Ddl);
    for sql in ["SET @a = 1, @b = 2", "CALL p()", "TRUNCATE t", "CREATE TABLE t (a INT)", "SELECT 1"] {
        assert_eq!(outdates(sql), (false, false), "{sql}");
    }
}

#[test]
fn ordinary_reads_are_shareable() {
    let statements = r#"SELECT * FROM users WHERE id = ? LIMIT 1;
        (select a from t) union all (select (b) from u where c in (1, 2) and not exists (select 1)) order by (1)
        SELECT COUNT(*), IFNULL(MAX(a), 0), CAST(a AS DECIMAL(10, 2)), CONVERT(b, CHAR(4)), INSERT(a, 1, 2, 'x') FROM t
        WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n), `m`(a, b) AS (SELECT 1, 2) SELECT * FROM n, m
        SELECT ROW_NUMBER() OVER (PARTITION BY (a)), SUM(b) OVER w FROM t USE INDEX (i) JOIN u USING (a) WINDOW w AS ()
        SELECT * FROM (SELECT 1) AS d (a), (SELECT 2) e (b) WHERE MATCH (a) AGAINST ('x') AND a = ANY (SELECT 1)
        SELECT * FROM JSON_TABLE(?, '$[*]' COLUMNS (a VARCHAR(9) PATH '$.a')) j WHERE 1 MEMBER OF (doc->'$.a')
        SELECT 'a@b.c', "GET_LOCK(", `for update`, t.offset, t.update, 'it\'s', 'it''s' /* @a := 1 */ -- INTO @a
        SELECT /*+ MAX_EXECUTION_TIME(5) */ /*!40001 SQL_NO_CACHE */ sleep, found_rows FROM t # FOR UPDATE
        SELECT 'it\'s', 'a@b := 1', 'it\'s', 山田 FROM t WHERE a = :name LIMIT :n"#;
    check(&Catalog::default(), Verb::Select, "RH", statements);
}

#[test]
fn reads_that_need_care() {
    let check = |expected, statements| check(&Catalog::default(), Verb::Select, expected, statements);
    check(
        "R",
        "SELECT CONNECTION_ID()
        SELECT @@session.time_zone
        SELECT sleep (1), BENCHMARK(1, 1), IS_FREE_LOCK('a')
        SELECT SQL_CALC_FOUND_ROWS a FROM t
        SELECT a FROM t LIMIT 1 OFFSET 2
        SELECT a FROM t LIMIT ?, ?
        SELECT a FROM t UNION SELECT b FROM u LIMIT 2
        SELECT a FROM t ORDER BY a FETCH FIRST 1 ROWS WITH TIES
        VALUES (1), (2)
        SELECT a FROM t LIMIT :skip,:take
        SELECT * FROM `information_schema`.session_status",
    );
    check(
        "",
        "SELECT a FROM t FOR UPDATE
        SELECT a FROM t FOR SHARE
        SELECT a FROM t LOCK IN SHARE MODE
        SELECT a FROM t WHERE b = 1e0FOR UPDATE
        SELECT a FROM t WHERE b = 1.FOR UPDATE
        SELECT a FROM t /*!50000FOR UPDATE*/
        SELECT a INTO OUTFILE 'a' FROM t
        SELECT RELEASE_LOCK('a')
        SELECT @a",
    );
    check("D", "SELECT ROW_COUNT()\nSELECT LAST_INSERT_ID( )\nSELECT @@warning_count\nSELECT @@local.`identity`");
    check("FD", "select found_rows()");
    check(
        "S",
        r#"SELECT @a:=1
        SELECT @`a b` /* */ := 1
        SELECT 1, 2 INTO @a, @b
        SELECT .5INTO@a
        SELECT 1--@a:=1
        SELECT GET_LOCK/**/('a', 1)
        SELECT LAST_INSERT_ID(5)
        SELECT NEXT VALUE FOR s
        SELECT NEXTVAL(s), s.nextval
        SELECT * FROM sys.session
        SELECT 1 /*M!100000 , @a := 1 */
        SELECT 'a\', @a := 1 -- '
        SELECT 'a\'', "b\", @a := 1 -- ""#,
    );
    check("SD", "SELECT f(1)\nSELECT db.concat(1)\nSELECT \"f\"()\nSELECT f(a) AS b\nSELECT f /*!99999 + */ (1)");
}

#[test]
fn other_statements() {
    let check = |verb, expected, statements| check(&Catalog::default(), verb, expected, statements);
    check(
        Verb::Write,
        "",
        "INSERT INTO t (a, b) VALUES (1, NOW()), (2, DEFAULT) ON DUPLICATE KEY UPDATE a = VALUES(a)
        insert low_priority ignore `db`.`t`(a) value (1) as new (m)
        REPLACE t (a) SELECT REPLACE(a, 'x', 'y') FROM u
        UPDATE t SET a = IF(b, 1, 2), role = 1 WHERE (a, b) IN ((1, 2))
        WITH c AS (SELECT 1) DELETE FROM t",
    );
    check(Verb::Write, "S", "UPDATE t SET a = LAST_INSERT_ID(a + 1)\nUPDATE t SET a = (@a := a)");
    check(Verb::Write, "SD", "INSERT INTO t (a) VALUES (f(1))\nINSERT t SELECT f(a)");
    check(Verb::Begin, "C", "BEGIN\nbegin work;\nSTART TRANSACTION READ ONLY");
    check(Verb::Commit, "C", "COMMIT");
    check(Verb::Rollback, "", "ROLLBACK\n/* c */ rollback work and chain");
    check(Verb::Savepoint, "", "ROLLBACK TO a\nROLLBACK WORK TO SAVEPOINT a\nSAVEPOINT a\nRELEASE SAVEPOINT a");
    check(Verb::Ddl, "SC", "DROP TABLE temporary\nTRUNCATE t\nALTER TABLE t ADD a INT\nCREATE TABLE t LIKE u");
    check(Verb::Xa, "SDC", "XA START 'a'\nSET STATEMENT a = 1 FOR XA PREPARE 'a'");
    check(Verb::Other, "R", "SHOW TABLES\nSHOW CREATE TABLE t\nDESCRIBE t\nEXPLAIN SELECT 1");
    check(Verb::Other, "D", "SHOW WARNINGS\nSHOW COUNT(*) ERRORS");
    check(Verb::Other, "SD", "GET DIAGNOSTICS @a = NUMBER\nSHOW TABLES WHERE f()");
    check(Verb::Other, "S", "SET ROLE a\nUSE a\nDO @a := 1\nCREATE OR REPLACE TEMPORARY TABLE t LIKE u");
    check(
        Verb::Other,
        "SDC",
        "CALL p()
        LOCK TABLES t READ
        SET @@`autocommit` = 1
        BEGIN NOT ATOMIC SELECT 1; END
        SELECT 1; SELECT 2
        SELECT 'unfinished
        SELECT 1 /*!99999 ' */, @a := 1 -- ' */
        SELECT f /*!99999 + */ /*!10000 (1) */
        SELECT 1 AS [a'], @a := 1 AS [b']

        FLUSH TABLES",
    );
}

#[test]
fn stored_code_counts_transitively() {
    let catalog = catalog(&[
        ("VIEW", "outer_view", "select `a` AS `a` from `db`.`Dirty``View`"),
        ("VIEW", "Dirty`View", "select `db`.`remember`(1) AS `a`"),
        ("VIEW", "plain_view", "select `db`.`twice`(`a`) AS `a`, count(0) AS `count(*)` from `db`.`tagged`"),
        ("VIEW", "own_id", "select connection_id() AS `id`"),
        ("VIEW", "hidden", ""),
        ("FUNCTION", "remember", "BEGIN CALL db.keep(a); RETURN 1; END"),
        ("PROCEDURE", "keep", "SELECT a INTO @kept"),
        ("FUNCTION", "twice", "BEGIN DECLARE b, c DECIMAL(9, 2); SET b = a, c = 2; SELECT 1 INTO c; RETURN (b); END"),
        ("FUNCTION", "logs", "BEGIN INSERT INTO audited (a) VALUES (1); RETURN logs(); END"),
        ("FUNCTION", "sets_zone", "BEGIN DECLARE b INT; SET b = 1, time_zone = '+01:00'; RETURN 1; END"),
        ("FUNCTION", "sets_mode", "BEGIN SET @@sql_mode = 0; RETURN 1; END"),
        ("FUNCTION", "nvl", "RETURN GET_LOCK('a', 0)"),
        ("FUNCTION", "unescaped", "RETURN CONCAT('it's', @a := 1, 'it's')"),
        ("TRIGGER", "audited", "BEGIN SET NEW.a = 1; INSERT INTO log (a, b) VALUES ('create (new)', @who); END"),
        ("TRIGGER", "audited", "INSERT INTO log VALUES ('it's')"),
        ("TRIGGER", "chained", "UPDATE tagged SET a = 1"),
        ("TRIGGER", "tagged", "SET @last = NEW.a"),
    ]);
    check(&catalog, Verb::Select, "RH", "SELECT remember FROM tagged");
    check(&catalog, Verb::Select, "", "SELECT * FROM plain_view\nSELECT db.TWICE(1)\nSELECT * FROM own_id");
    check(&catalog, Verb::Select, "", "SELECT logs()\nSELECT sets_zone()\nSELECT DEFAULT(a) FROM t");
    check(
        &catalog,
        Verb::Select,
        "S",
        "SELECT * FROM OUTER_VIEW\nSELECT nvl(1)\nSELECT sets_mode()\nSELECT unescaped()",
    );
    check(&catalog, Verb::Select, "SD", "SELECT * FROM \"hidden\"\nSELECT keep()");
    check(&catalog, Verb::Write, "", "INSERT INTO audited (a) VALUES (1)");
    check(&catalog, Verb::Write, "S", "INSERT tagged VALUES (1)\nDELETE FROM db.chained\nUPDATE plain_view SET a = 1");
}

#[test]
fn a_write_may_run_stored_code_where_triggers_cannot_be_listed() {
    let blind = catalog(&[("SCHEMA", "shop", "")]);
    let runs_code = |sql, catalog| classify(sql, catalog).runs_stored_code;
    assert!(runs_code("DELETE FROM t", &blind) && !runs_code("SELECT a FROM t", &blind));
    assert!(!classify("DELETE FROM t", &blind).leaves_state && !traits("DELETE FROM t").runs_stored_code);
}

#[test]
fn what_could_see_leftovers_of_stored_code_is_recognized() {
    let catalog = catalog(&[("TRIGGER", "audited", "SET NEW.a = @who"), ("PROCEDURE", "plain", "DO 1")]);
    for sql in ["SELECT @a", "SELECT LASTVAL(s)", "DO IS_FREE_LOCK('a')", "DELETE FROM audited", "CALL hidden()"] {
        assert!(classify(sql, &catalog).reads_variables, "{sql}");
    }
    for sql in ["SELECT 'a@b', @@time_zone FROM audited", "DELETE FROM t", "CALL plain()"] {
        assert!(!classify(sql, &catalog).reads_variables, "{sql}");
    }
    assert!(!classify("DELETE FROM t", &Catalog::unknown()).reads_variables);
}

#[test]
fn an_unknown_catalog_suspects_every_table() {
    check(&Catalog::unknown(), Verb::Select, "SD", "SELECT a FROM t\nTABLE t");
    check(&Catalog::unknown(), Verb::Write, "SD", "UPDATE t SET a = 1\nINSERT t VALUES (1)");
    check(&Catalog::unknown(), Verb::Commit, "C", "COMMIT");
}

#[test]
fn named_parameters_become_positional() {
    let positional = |text| {
        let (sql, found) = Placeholders::find(text)?;
        let names = (0..found.len()).filter_map(|index| found.name(index).map(str::to_owned));
        Ok::<_, String>((sql, names.collect::<Vec<_>>()))
    };
    let (sql, names) = positional("SELECT :userId,':a',`:b`,@c:=:n2 /* :d **/-:userId -- :e\n, l:x").unwrap();
    assert_eq!(sql, "SELECT ?,':a',`:b`,@c:=? /* :d **/-? -- :e\n, l:x");
    assert_eq!(names, ["userId", "n2", "userId"]);
    assert_eq!(positional(r"SELECT 'C:\', :a").unwrap().0, r"SELECT 'C:\', ?");
    assert_eq!(positional("SELECT ?, '?:a'").unwrap(), ("SELECT ?, '?:a'".to_owned(), vec![]));
    assert!(positional("SELECT ?, :a").unwrap_err().contains("`:a`"));
}

#[test]
fn harmless_text_never_hides_or_invents_an_effect() {
    let harmless =
        ["1", "'@a:=1'", "'it''s'", "\"x'\"", "`a'b`", "a /* ' */", "b -- \"\n", "c # `\n", "ABS(-1)", "'é'"];
    let harmful = ["@a := 1", "GET_LOCK('a', 0)", "f()", "/*! @a := */ 1", "last_insert_id (1)"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut items: Vec<_> = (0..random.usize(1..8)).map(|_| random.choice(harmless).unwrap()).collect();
        let clean = format!("SELECT {}", items.join(","));
        assert_eq!(letters(traits(&clean)), "RH", "{clean}");
        items.push(random.choice(harmful).unwrap());
        items.push(random.choice([r"'\''", r"'\\'", r#""\"""#]).unwrap());
        random.shuffle(&mut items);
        let dirty = format!("SELECT {}", items.join(","));
        assert!(traits(&dirty).leaves_state, "{dirty}");
    }
}

#[test]
fn any_text_gets_a_consistent_answer() {
    let pieces: Vec<_> = "SELECT |INSERT |SET |'|\"|`|\\|/*|*/|/*!|/*M!5|--| |\n|#|@|:|=|?|(|)|.|,|;|1|e|é|f|N|*|/|\0"
        .split('|')
        .collect();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let tail: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let sql = format!("{}{tail}", pieces[random.usize(..4)]);
        let found = traits(&sql);
        assert!(!found.shareable || (found.repeatable && found.verb == Verb::Select), "{sql:?}");
        assert!(!found.repeatable || !(found.leaves_state || found.may_commit), "{sql:?}");
        if let Ok((rewritten, found)) = Placeholders::find(&sql) {
            assert!(
                rewritten.len() <= sql.len() && found.iter().all(|one| rewritten[one.at..].starts_with('?')),
                "{sql:?}"
            );
        }
    }
}
