use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Target, TlsMode, Tuning, parse};

fn target(text: &str) -> Target {
    parse(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

#[test]
fn both_notations_are_read_as_typed() {
    for (text, expected) in [
        ("mysql://app:pw@db/shop", "app|pw|db:3306|shop"),
        (" \"MariaDB://app@db:3307/\"\r\n", "app||db:3307|"),
        ("mysql://app:p@/s#?:50%off@db/shop?charset=utf8mb4", "app|p@/s#?:50%off|db:3306|shop"),
        ("mysql://me@corp:p%40%2F%C3%A9+@db/my%20shop", "me@corp|p@/é+|db:3306|my shop"),
        ("mysql://app@[::1]:1,b,10.0.0.1:2/shop", "app||[::1]:1,b:3306,10.0.0.1:2|shop"),
        ("mysql://app:pw@localhost/shop?socket=/run/a@b.sock", "app|pw|/run/a@b.sock|shop"),
        ("mysql://app@%2Frun%2Fdb.sock/shop", "app||/run/db.sock|shop"),
        ("mysql:///shop?user=app&password=a@b", "app|a@b|localhost:3306|shop"),
        ("mysql:host=db; port=3307;dbname=shop;charset=UTF8;user=app;password=a;;b=%40;", "app|a;b=%40|db:3307|shop"),
        ("'mysql:unix_socket=/run/db.sock;dbname=shop'", "||/run/db.sock|shop"),
        ("mysql:host=::1;port=", "||[::1]:3306|"),
        ("mysql:host=db:3307", "||db:3307|"),
    ] {
        let Target { user, password, addresses, database, .. } = target(text);
        let addresses = addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        assert_eq!(format!("{user}|{password}|{addresses}|{}", database.unwrap_or_default()), expected);
    }
}

#[test]
fn what_frameworks_and_providers_write_is_read() {
    for text in [
        "mysql://app:pw@db:3306/shop?serverVersion=8.0.32&charset=utf8mb4",
        "pdo-mysql://app:pw@db/shop?serverVersion=mariadb-10.11.2",
        "mysql2://app:pw@db/shop?reconnect=true&encoding=utf8mb4",
        "mysql+pymysql://app:pw@db/shop?charset=utf8mb4&local_infile=0",
        "mysql://app:pw@tcp(db:3306)/shop?charset=utf8mb4,utf8&parseTime=True&loc=Local",
        "jdbc:mysql://db:3306/shop?user=app&password=pw&useUnicode=true&characterEncoding=utf8&useSSL=false\
         &serverTimezone=Asia/Shanghai&allowPublicKeyRetrieval=true&zeroDateTimeBehavior=convertToNull",
        "JDBC:mariadb:sequential://db/shop?user=app&password=pw&characterEncoding=UTF-8",
    ] {
        let Target { user, password, addresses, database, charset, tuning, .. } = target(text);
        assert_eq!(format!("{user}|{password}|{}|{}", addresses[0], database.unwrap()), "app|pw|db:3306|shop");
        assert!(charset.is_none_or(|name| name == "utf8mb4") && tuning == Tuning::default(), "{text}");
    }
    assert_eq!(target("jdbc:mariadb://db?useSSL=true").tls, TlsMode::VerifyIdentity);
    let prisma = target("mysql://db?connection_limit=5&pool_timeout=0&connect_timeout=7").tuning;
    assert_eq!((prisma.max_size, prisma.acquire_timeout), (Some(5), Some(Duration::MAX)));
    assert_eq!(prisma.connect_timeout, Some(Duration::from_secs(7)));
    assert_eq!(target("mysql://db?connectTimeout=7000").tuning.connect_timeout, prisma.connect_timeout);
    let go = target("mysql://db?timeout=7s&readTimeout=500ms&writeTimeout=1m").tuning;
    assert_eq!((go.connect_timeout, go.query_timeout), (prisma.connect_timeout, Some(Duration::from_millis(500))));
}

#[test]
fn tls_is_unverified_only_when_spelled_so() {
    for (query, expected) in [
        ("", TlsMode::PreferredIfRemote),
        ("ssl-mode=PREFERRED", TlsMode::Preferred),
        ("tls=preferred", TlsMode::Preferred),
        ("tls=skip-verify", TlsMode::Required),
        ("sslaccept=strict", TlsMode::VerifyIdentity),
        ("sslmode=require&sslaccept=strict&sslcert=ca.pem", TlsMode::VerifyIdentity),
        ("sslaccept=accept_invalid_certs", TlsMode::Required),
        (r#"ssl={"rejectUnauthorized":true}"#, TlsMode::VerifyIdentity),
        (r#"ssl={"minVersion":"TLSv1.2"}"#, TlsMode::VerifyIdentity),
        ("ssl=%7B%22rejectUnauthorized%22:false%7D", TlsMode::Required),
        ("useSSL=false&verifyServerCertificate=false", TlsMode::Disabled),
        ("useSSL=true&requireSSL=false", TlsMode::Required),
        ("useSSL=true&verifyServerCertificate=true", TlsMode::VerifyCa),
        ("sslMode=VERIFY_IDENTITY&enabledTLSProtocols=TLSv1.2,TLSv1.3", TlsMode::VerifyIdentity),
        ("ssl_ca=ca.pem&ssl_verify_cert=true&ssl_verify_identity=true", TlsMode::VerifyIdentity),
        ("ssl=true&ssl-mode=REQUIRED", TlsMode::Required),
        ("ssl=false", TlsMode::Disabled),
        ("ssl-mode=REQUIRED", TlsMode::Required),
        ("sslMode=required&ssl-ca=ca.pem", TlsMode::VerifyCa),
        ("ssl_mode=VERIFY_CA", TlsMode::VerifyCa),
        ("ssl=true", TlsMode::VerifyIdentity),
        ("ssl-ca=ca.pem", TlsMode::VerifyIdentity),
    ] {
        let target = target(&format!("mysql://app@db/shop?{query}"));
        assert_eq!((target.tls, target.ca_file.is_some()), (expected, query.contains("ca.pem")), "{query}");
    }
}

#[test]
fn a_collation_brings_its_charset() {
    let target = target("mysql://db?collation=UTF8MB3_bin");
    assert_eq!((target.charset.as_deref(), target.collation.as_deref()), (Some("utf8mb3"), Some("utf8mb3_bin")));
}

#[test]
fn errors_name_the_cause_and_never_the_password() {
    for (text, cause) in [
        ("  ", "empty"),
        ("postgres://app:SECRET@db", "must start with"),
        ("mysql:/app:SECRET@db", "expected `mysql://"),
        ("mysql:app:SECRET=@db", "not supported"),
        ("mysql://app:SECRET", "port"),
        ("mysql://app:12?SECRET", "not supported"),
        ("mysql://app:SECRET@db:70000", "port"),
        ("mysql://app:SECRET@a,,b", "host is empty"),
        ("mysql://app:SECRET@[db]", "IPv6"),
        ("mysql://app:SECRET@db/shop # live", "database name"),
        ("mysql://app:SECRET@db/shop?pool_max=3", "`pool_max`"),
        ("mysql://app:SECRET@db/shop?owner=a@b", "%40"),
        ("mysql://app:SECRET@db?charset=latin1", "`charset`"),
        ("mysql://app:SECRET@db?collation=utf8mb4_bin,a=1", "`collation`"),
        ("mysql://app:SECRET@db?charset=utf8&collation=utf8mb4_bin", "does not belong"),
        ("mysql://app:SECRET@db?ssl-mode=SOMETIMES", "`ssl-mode`"),
        ("mysql://app:SECRET@db?ssl=false&sslaccept=strict", "disagree"),
        (r#"mysql://app:SECRET@db?ssl={"key":"SECRET"}"#, "`ssl={..}`"),
        ("mysql://app:SECRET@db/shop?ssl-cert=client.pem", "`ssl-cert`"),
        ("mysql://app:SECRET@db?tlsVersions=TLSv1.3", "TLS versions"),
        ("mysql://app:SECRET@db?multipleStatements=true", "several statements"),
        ("mysql://app:SECRET@db?autocommit=0", "autocommit"),
        ("mysql://app:SECRET@db?connection_limit=many", "`connection_limit`"),
        ("mysql://app:SECRET@db?timezone='", "`timezone`"),
        ("jdbc:mysql:loadbalance://app:SECRET@a,b", "`loadbalance`"),
        ("jdbc:mysql://db?password=SECRET&characterEncoding=GBK", "`charset`"),
        ("mysql://app:SECRET@db?ssl", "needs a value"),
        ("mysql://app:SECRET@db?ssl-mode=DISABLED&ssl-ca=a", "disagree"),
        ("mysql://app:SECRET@db?socket=/a", "socket"),
        ("mysql://app:SECRET@db?password=SECRET", "twice"),
        ("mysql://a%00b:SECRET@db", "NUL"),
        ("mysql:host=db;password=a;SECRET=b", "`;;`"),
        ("mysql:host=db;timeout=1;password=SECRET", "`timeout`"),
    ] {
        let error = parse(text).err().unwrap_or_else(|| panic!("{text} was accepted"));
        assert!(error.contains(cause) && !error.contains("SECRET"), "{text}: {error}");
    }
}

#[test]
fn any_password_survives_and_no_cut_url_prints_it() {
    let alphabet: Vec<char> = "ZQ9@/#?:%&=;,[]'\" é\\".chars().collect();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..3000 {
        let password: String = (0..random.usize(1..12)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
        let encoded = format!("mysql://app:{}@db/shop", utf8_percent_encode(&password, NON_ALPHANUMERIC));
        let pdo = format!("mysql:password={};host=db", password.replace(';', ";;"));
        let raw = format!("mysql://app:{password}@db/shop?ssl=true");
        assert_eq!(target(&encoded).password, password);
        assert_eq!(target(&pdo).password, password);
        match parse(&raw) {
            Ok(target) => assert_eq!((target.password, target.addresses[0].to_string()), (password, "db:3306".into())),
            Err(error) => assert!(error.contains("%40"), "{raw}: {error}"),
        }
        for (cut, _) in raw.char_indices() {
            assert!(!parse(&raw[..cut]).is_err_and(|error| error.contains(['Z', '9', 'é'])), "{}", &raw[..cut]);
        }
    }
}
