//! What the server's views, triggers and routines could do to a statement that reaches them.

use std::collections::{BTreeSet, HashMap};

use mysql_common::{Row, Value};

use super::{
    effects::Effects,
    scan::{Findings, Source, scan},
    tokens::readings,
};

/// The effects of stored code, by lower-case name. Objects of one name in several schemas count as one.
///
/// The default is a server with no views, triggers or routines.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Catalog {
    is_unknown: bool,
    /// The account lacks `TRIGGER` on some schema, so a table may have triggers that are not listed.
    misses_triggers: bool,
    /// The effects of reading a table or view, and those of writing to it. Plain tables are left out.
    tables: HashMap<String, (Effects, Effects)>,
    functions: HashMap<String, Effects>,
    procedures: HashMap<String, Effects>,
    /// The views, and the tables with triggers, whose definitions the user may not read.
    pub hidden: BTreeSet<String>,
}

/// One row of [`Catalog::QUERY`].
struct Object {
    kind: String,
    /// For a trigger, the name of its table.
    name: String,
    definition: Option<String>,
}

impl Catalog {
    /// Lists the stored code that the user can see, and the schemas whose triggers it cannot see. The casts spare the
    /// union from reconciling collations, and the limit overrides `sql_select_limit`.
    pub const QUERY: &str = "\
        SELECT CAST('TRIGGER' AS BINARY), CAST(EVENT_OBJECT_TABLE AS BINARY), CAST(ACTION_STATEMENT AS BINARY) \
        FROM information_schema.TRIGGERS \
        WHERE EVENT_OBJECT_SCHEMA NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') \
        UNION ALL SELECT CAST(ROUTINE_TYPE AS BINARY), CAST(ROUTINE_NAME AS BINARY), \
        CAST(IF(ROUTINE_BODY = 'SQL', ROUTINE_DEFINITION, NULL) AS BINARY) \
        FROM information_schema.ROUTINES \
        WHERE ROUTINE_SCHEMA NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') \
        UNION ALL SELECT CAST('VIEW' AS BINARY), CAST(TABLE_NAME AS BINARY), CAST(VIEW_DEFINITION AS BINARY) \
        FROM information_schema.VIEWS \
        WHERE TABLE_SCHEMA NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') \
        UNION ALL SELECT CAST('SCHEMA' AS BINARY), CAST(SCHEMA_NAME AS BINARY), NULL \
        FROM information_schema.SCHEMATA \
        WHERE SCHEMA_NAME NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') \
        AND NOT EXISTS (SELECT 1 FROM ( \
            SELECT CAST(GRANTEE AS BINARY) AS who, CAST(TABLE_SCHEMA AS BINARY) AS pattern \
            FROM information_schema.SCHEMA_PRIVILEGES WHERE PRIVILEGE_TYPE = 'TRIGGER' \
            UNION SELECT CAST(GRANTEE AS BINARY), CAST('%' AS BINARY) \
            FROM information_schema.USER_PRIVILEGES WHERE PRIVILEGE_TYPE = 'TRIGGER') AS grants \
            WHERE who = CAST(CONCAT(CHAR(39), REPLACE(CURRENT_USER(), '@', CHAR(39, 64, 39)), CHAR(39)) AS BINARY) \
            AND CAST(SCHEMA_NAME AS BINARY) LIKE pattern) \
        LIMIT 18446744073709551615";

    /// Nothing is known: any table could be a view, or have a trigger, that does anything.
    pub fn unknown() -> Catalog {
        Catalog { is_unknown: true, ..Catalog::default() }
    }

    /// Works out the effects of the objects that [`Catalog::QUERY`] returned.
    pub fn from_rows(rows: Vec<Row>) -> Catalog {
        let Some(objects) = rows.iter().map(Object::from_row).collect::<Option<Vec<_>>>() else {
            return Catalog::unknown();
        };
        let (schemas, objects): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| object.kind == "SCHEMA");
        let is_hidden = |object: &&Object| object.definition.is_none() && matches!(&*object.kind, "VIEW" | "TRIGGER");
        let hidden = objects.iter().filter(is_hidden).map(|object| object.name.clone()).collect();
        let mut catalog = Catalog { hidden, misses_triggers: !schemas.is_empty(), ..Catalog::default() };
        // Objects use one another, so start from harmless and add effects until nothing changes.
        for object in &objects {
            catalog.record(object, Findings::default());
        }
        loop {
            let before = catalog.clone();
            for object in &objects {
                catalog.record(object, object.findings(&catalog));
            }
            if catalog == before {
                return catalog;
            }
        }
    }

    fn record(&mut self, object: &Object, found: Findings) {
        let (name, effects) = (object.name.clone(), found.effects | Effects::STORED_CODE);
        let (read, written) = match object.kind.as_str() {
            "FUNCTION" => return *self.functions.entry(name).or_default() |= effects,
            "PROCEDURE" => return *self.procedures.entry(name).or_default() |= effects,
            "TRIGGER" => (Effects::NONE, effects),
            "VIEW" => (effects, found.trigger_effects),
            // A MariaDB package: any mention of its name is suspect.
            _ => (Effects::UNKNOWN, Effects::NONE),
        };
        let table = self.tables.entry(name).or_default();
        *table = (table.0 | read, table.1 | written);
    }

    pub(super) fn misses_triggers(&self) -> bool {
        self.misses_triggers
    }

    pub(super) fn is_unknown(&self) -> bool {
        self.is_unknown
    }

    /// The effects of reading `name`, and those of writing to it.
    pub(super) fn table(&self, name: &str) -> (Effects, Effects) {
        self.tables.get(name).copied().unwrap_or_default()
    }

    pub(super) fn function(&self, name: &str) -> Option<Effects> {
        self.functions.get(name).copied()
    }

    pub(super) fn procedure(&self, name: &str) -> Option<Effects> {
        self.procedures.get(name).copied()
    }
}

impl Object {
    fn from_row(row: &Row) -> Option<Object> {
        let text = |index| match row.as_ref(index) {
            Some(Value::Bytes(bytes)) if !bytes.is_empty() => Some(String::from_utf8_lossy(bytes).into_owned()),
            _ => None,
        };
        Some(Object { kind: text(0)?, name: text(1)?.to_lowercase(), definition: text(2) })
    }

    fn findings(&self, catalog: &Catalog) -> Findings {
        let hidden = Findings { effects: Effects::UNKNOWN, ..Findings::default() };
        let Some(definition) = &self.definition else { return hidden };
        let scan_all = |text, source| readings(text).filter_map(move |tokens| scan(tokens, source, catalog));
        let mut all: Vec<Findings> = scan_all(definition, Source::Definition).collect();
        // Servers list a body with its strings unescaped ('it''s' as 'it's'), so code can look like part of a string.
        let bare = definition.replace(['\'', '"', '`', '\\', '#', '-', '/', '['], " ");
        if all.is_empty() {
            all.extend(scan_all(&bare, Source::Definition));
        } else if self.kind != "VIEW" && definition.contains(['\'', '"']) {
            all.extend(scan_all(&bare, Source::BareDefinition));
        }
        let merge = |a: Findings, b: Findings| Findings {
            effects: a.effects | b.effects,
            trigger_effects: a.trigger_effects | b.trigger_effects,
            ..a
        };
        all.into_iter().reduce(merge).unwrap_or(hidden)
    }
}
