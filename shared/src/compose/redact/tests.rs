use super::*;

fn cleaned(kind: Kind, text: &str) -> String {
    let hosts = (kind == Kind::Hosts).then(|| patterns::hosts(["build7"].into_iter()));
    let redactor = Redactor { kinds: &[kind], hosts, masked: cell::Cell::new(0), aliases: RefCell::default() };
    redactor.text(text).unwrap_or(text.to_owned())
}

#[test]
fn only_the_secret_part_of_a_text_is_masked() {
    let token = format!("ghp_{}", "a1".repeat(18));
    for (text, secret) in [
        ("psql --password=hunter2 db", "hunter2"),
        ("deploy --api-key hunter2 --fast", "hunter2"),
        ("env AWS_SECRET_ACCESS_KEY=hunter2 DEBUG=1", "hunter2"),
        ("app --token='hunter two' x", "hunter two"),
        (r#"execve("/bin/app", ["app", "--password", "hunter2"], 0x7ff)"#, "hunter2"),
        (r#"write(3, "{\"token\": \"hunter2\"}", 20)"#, "hunter2"),
        ("curl -H 'Authorization: Bearer hunter2' x", "hunter2"),
        (r"sh -c 'app --password '\''hunter two'\'' x'", "hunter two"),
        ("PASSWORD=-hunter2 app", "-hunter2"),
        ("curl -u ann:hunter2 x", "hunter2"),
        ("mysql -u ann -phunter2 shop", "hunter2"),
        ("git clone https://ann:hunter2@example.org/a", "hunter2"),
        ("GET /a?access_token=hunter2&page=2", "hunter2"),
        ("Cookie: a=1; b=2", "a=1; b=2"),
        (&format!("login {token}"), &token),
    ] {
        assert_eq!(cleaned(Kind::Credentials, text), text.replace(secret, MASK));
        assert!(patterns::HINT.is_match(text.as_bytes()), "{text}");
    }
}

#[test]
fn text_that_only_speaks_of_secrets_stays() {
    for text in [
        "cc -c token.c -o token.o",
        "lexer::token::next",
        "run --max-tokens=100 --password-file /etc/pw",
        "login --no-password --fast",
        "docker run -u 1000:1000 image",
        "mkdir -p out",
        "http://example.org:8080/a",
    ] {
        assert_eq!(cleaned(Kind::Credentials, text), text);
    }
}

#[test]
fn a_path_or_host_keeps_one_number_wherever_it_stands() {
    let paths = cleaned(
        Kind::Paths,
        r#"cc -I/home/ann/inc src/a.c '/my docs/b' --out=/home/ann/inc kworker/0:1 I/O C:\Users\ann"#,
    );
    assert_eq!(paths, "cc -I[path-1] [path-2] '[path-3]' --out=[path-1] kworker/0:1 I/O [path-4]");
    let hosts =
        cleaned(Kind::Hosts, "build7: ssh ann@db.example.org 10.0.0.7 https://db.example.org/a fe80::1 add::face");
    assert_eq!(hosts, "[host-1]: ssh ann@[host-2] [host-3] https://[host-2]/a [host-4] add::face");
    assert_eq!(cleaned(Kind::Hosts, r"GET / HTTP/1.1\r\nHost: db.test\r\n"), r"GET / HTTP/1.1\r\nHost: [host-1]\r\n");
    assert_eq!(cleaned(Kind::Paths, "0x7ffe /* 1 var */"), "0x7ffe /* 1 var */");
}
