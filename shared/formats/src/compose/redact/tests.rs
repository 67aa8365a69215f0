use super::*;
use crate::event::Fields;
use crate::model::TrackId;
use tracewell_testing::{build, import_bytes};

fn cleaned(kind: Kind, text: &str) -> String {
    let trace = build(|trace| trace.source().host = Some("build7".to_owned()));
    let mut text = text.to_owned();
    Redactor::new(&[&trace], &[kind])
        .unwrap()
        .clean_message(&mut text);
    text
}

/// The arguments of a slice, as JSON, after masking.
fn masked_args(args: &str) -> String {
    let trace = import_bytes(format!(
        r#"[{{"ph":"X","name":"a","pid":1,"tid":1,"ts":0,"dur":1,"args":{args}}}]"#
    ));
    args_of_rows(&trace).remove(0).to_string()
}

/// The text of the one system call in a line of strace, after masking.
fn masked_call(line: &str) -> String {
    args_of_rows(&import_bytes(format!("{line}\n"))).remove(0)["args"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn args_of_rows(trace: &Trace) -> Vec<serde_json::Value> {
    let redactor = Redactor::new(&[trace], &[Kind::Credentials]).unwrap();
    let masked = redactor
        .trace(trace, Span::ALL, &Options::default())
        .unwrap();
    let mut found = Vec::new();
    for (id, track) in (0..).map(TrackId).zip(&masked.catalog().tracks) {
        for lane in track.lane_ids(id) {
            let mut rows = masked.rows(lane, Span::ALL).with_args();
            while rows.next_row().unwrap().is_some() {
                found.push(serde_json::to_value(rows.args().to_value()).unwrap());
            }
        }
    }
    found
}

#[test]
fn an_argument_is_masked_by_its_name_or_by_the_name_beside_it() {
    for (args, expected) in [
        (
            r#"{"h":[{"name":"Authorization","value":"otter"},{"name":"Accept","value":"*/*"}]}"#,
            r#"{"h":[{"name":"Authorization","value":"[masked]"},{"name":"Accept","value":"*/*"}]}"#,
        ),
        (
            r#"{"value":"otter","key":"X-Api-Key"}"#,
            r#"{"value":"[masked]","key":"X-Api-Key"}"#,
        ),
        (
            r#"{"h":["Cookie","otter","Accept","*/*"]}"#,
            r#"{"h":["Cookie","[masked]","Accept","*/*"]}"#,
        ),
        (
            r#"{"password":4711,"pin":902113,"tokens":12,"gpio":{"pin":7}}"#,
            r#"{"password":"[masked]","pin":"[masked]","tokens":12,"gpio":{"pin":7}}"#,
        ),
        (
            r#"{"credentials":{"id":"ann","n":[1.5]}}"#,
            r#"{"credentials":{"id":"[masked]","n":"[masked-2]"}}"#,
        ),
        (r#"{"pa\u0073sword":"otter"}"#, r#"{"password":"[masked]"}"#),
        (
            r#"{"CommandLine":"app login otter"}"#,
            r#"{"CommandLine":"app login [masked]"}"#,
        ),
        (
            r#"{"argv":["app","build","otter",4711]}"#,
            r#"{"argv":["app","build","[masked]","[masked]"]}"#,
        ),
        (
            r#"{"args":["-a","otter","x.c"]}"#,
            r#"{"args":["-a","[masked]","x.c"]}"#,
        ),
        (
            r#"{"log":"Ran `docker login -p otter\nread token 5 - ok"}"#,
            r#"{"log":"Ran `docker login -p [masked]\nread token 5 - ok"}"#,
        ),
        (
            r#"{"step":"aws configure set key otter"}"#,
            r#"{"step":"aws configure set key [masked]"}"#,
        ),
        (
            r#"{"env":{"HOME":"/root","DEPLOY":"otter"}}"#,
            r#"{"env":{"HOME":"/root","DEPLOY":"[masked]"}}"#,
        ),
        (
            r#"{"detail":"redis-cli -a otter --raw"}"#,
            r#"{"detail":"redis-cli -a [masked] --raw"}"#,
        ),
    ] {
        assert_eq!(masked_args(args), expected);
    }
}

#[test]
fn strings_of_a_system_call_are_read_without_their_escapes() {
    for (line, expected) in [
        (
            r#"execve("/bin/app", ["app", "-p", "a\"], b", "x.c"], ["HOME=/root", "DEPLOY=otter"]) = 0"#,
            r#""/bin/app", ["app", "-p", "[masked]", "x.c"], ["HOME=/root", "DEPLOY=[masked]"]"#,
        ),
        (
            r#"execveat(3</bin>, "sh", ["sh", "-c", "app \"otter\""], 0x7ff /* 2 vars */, 0) = -1 ENOENT (No such file)"#,
            r#"3</bin>, "sh", ["sh", "-c", "app [masked]"], 0x7ff /* 2 vars */, 0"#,
        ),
        (
            r#"execve("/bin/git", ["git", "https://0123456789abcdef"..., ...], NULL) = 0"#,
            r#""/bin/git", ["git", "https://[masked]"..., ...], NULL"#,
        ),
        (
            r#"write(3, "\x74\x6f\x6b\x65\x6e\x3d\x61\x62\x0a\xff", 10) = 10"#,
            r#"3, "token=[masked]\n\377", 10"#,
        ),
        (
            r#"write(3, "GET /\r\nAuthorization: Digest a=\"b\"\r\nAccept: */*", 9) = 9"#,
            r#"3, "GET /\r\nAuthorization: [masked]\r\nAccept: */*", 9"#,
        ),
        (
            r#"execve("/usr/lib/gcc/12/cc1", ["/usr/lib/gcc"..., "-imultiarch", "x86_64"], NULL) = 0"#,
            r#""/usr/lib/gcc/12/cc1", ["/usr/lib/gcc"..., "-imultiarch", "x86_64"], NULL"#,
        ),
        (
            r#"write(1, "password: ", 10) = 10"#,
            r#"1, "password: ", 10"#,
        ),
    ] {
        assert_eq!(masked_call(line), expected);
    }
}

#[test]
fn texts_that_differed_still_differ_even_if_they_were_masked_before() {
    let redactor = Redactor::new(&[], &[Kind::Credentials]).unwrap();
    let shown = |text: &str| redactor.text(text).unwrap_or(text.to_owned());
    let texts = [
        "token: parse",
        "token: [masked-2]",
        "token: emit",
        "token: parse",
        "token: [masked]",
    ];

    let numbered = [
        "token: [masked]",
        "token: [masked-2]",
        "token: [masked-3]",
        "token: [masked]",
        "token: [masked-4]",
    ];
    assert_eq!(texts.map(shown), numbered);
}

#[test]
fn a_title_is_masked_as_a_command_line_from_where_it_reads_as_one() {
    let redactor = Redactor::new(&[], &[Kind::Credentials]).unwrap();
    for (title, expected) in [
        ("sshpass -p otter ssh", "sshpass -p [masked] ssh"),
        (
            "Tuesday's run: mysql shop -potter",
            "Tuesday's run: mysql [masked] -p[masked]",
        ),
        ("deployer login otter", "deployer login [masked]"),
        ("DEPLOY=otter make all", "DEPLOY=[masked] make all"),
        (
            "curl https://example.org/otter",
            "curl https://example.org/[masked]",
        ),
        ("Staging, password: otter", "Staging, password: [masked]"),
    ] {
        assert_eq!(redactor.title(title), expected);
    }
    for prose in [
        "3fa9c2d1",
        "Nightly build 4711 - slow login page",
        "python 3.12 on the old laptop",
        "make -j8",
    ] {
        assert_eq!(redactor.title(prose), prose);
    }
}

#[test]
fn only_the_secret_part_of_a_text_is_masked() {
    let token = format!("ghp_{}", "a1".repeat(18));
    for (text, secret) in [
        ("psql --password=hunter2 db", "hunter2"),
        ("deploy --api-key hunter2 --fast", "hunter2"),
        ("env AWS_SECRET_ACCESS_KEY=hunter2 DEBUG=1", "hunter2"),
        ("app --token='hunter two' x", "hunter two"),
        (
            r#"execve("/bin/app", ["app", "--password", "hunter2"], 0x7ff)"#,
            "hunter2",
        ),
        (r#"write(3, "{\"token\": \"hunter2\"}", 20)"#, "hunter2"),
        ("curl -H 'Authorization: Bearer hunter2' x", "hunter2"),
        (r"sh -c 'app --password '\''hunter two'\'' x'", "hunter two"),
        ("PASSWORD=-hunter2 app", "-hunter2"),
        ("curl -u ann:hunter2 x", "hunter2"),
        ("mysql -u ann -phunter2 shop", "hunter2"),
        ("git clone https://ann:hunter2@example.org/a", "hunter2"),
        ("GET /a?access_token=hunter2&page=2", "hunter2"),
        ("login password=k9&Qv;x now", "k9&Qv;x"),
        ("GET /a?X-Amz-Signature=hunter2&page=2", "hunter2"),
        ("db://ann:p@s/s@example.org/a", "p@s/s"),
        ("SECRET_KEY_BASE=hunter2 DEBUG=1", "hunter2"),
        ("X-Api-Key:hunter2", "hunter2"),
        (r#"{"name":"Authorization","value":"hunter2"}"#, "hunter2"),
        (r#"{"password":4711,"page":2}"#, "4711"),
        (r#"{"password":"a\"b","page":2}"#, r#"a\"b"#),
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

fn command_lines(log: &str, kind: Kind) -> Vec<String> {
    let trace = import_bytes(log);
    let redactor = Redactor::new(&[&trace], &[kind]).unwrap();
    let copy = redactor
        .trace(&trace, Span::ALL, &Options::default())
        .unwrap();
    let tasks = copy.catalog().tasks.iter();
    tasks
        .filter_map(|task| task.cmdline.as_deref().map(str::to_owned))
        .collect()
}

#[test]
fn in_a_trace_with_paths_an_operand_is_a_file_only_if_it_was_used() {
    let log = r#"1 execve("/bin/app", ["app", "in.csv", "summer.txt"], 0x1) = 0
1 open("in.csv", O_RDONLY) = 3
"#;
    assert_eq!(
        command_lines(log, Kind::Credentials),
        ["app in.csv [masked]"]
    );
}

#[test]
fn removing_paths_removes_files_that_have_no_folder() {
    let log = r#"1 execve("/bin/app", ["app", "run", "ledger", "--in=q3.xlsx", "docs/plan", "0.5"], 0x1) = 0
1 open("ledger", O_RDONLY) = 3
2 execve("/bin/sh", ["sh", "-c", "cat ledger | app run >layoffs 2>&1; rm -f old"], 0x1) = 0
"#;
    let expected = [
        "app run [path-1] --in=[path-2] [path-3] 0.5",
        "sh -c cat [path-1] | app run >[path-4] 2>&1; rm -f [path-5]",
    ];
    assert_eq!(command_lines(log, Kind::Paths), expected);
    assert_eq!(
        cleaned(Kind::Paths, "Array.map of salaries.csv"),
        "Array.map of [path-1]"
    );
}

#[test]
fn a_path_with_spaces_goes_whole_however_a_shell_quotes_it() {
    let command = r#"sh -c '"$PWD/my old dir/app"; node "my old dir/a b.js"; node '\''my old dir/c'\''; node my\ old\ dir/d'"#;
    let trace = build(|trace| {
        let fact = ("command".to_owned(), command.to_owned());
        trace.source().facts.push(fact);
    });

    assert_eq!(
        Redactor::new(&[&trace], &[Kind::Paths])
            .unwrap()
            .title(command),
        r#"sh -c '"[path-1]"; node "[path-2]"; node '\''[path-3]'\''; node [path-4]'"#
    );
}

#[test]
fn a_path_or_host_keeps_one_number_wherever_it_stands() {
    let paths = cleaned(
        Kind::Paths,
        r#"cc -I/home/ann/inc src/a.c '/my docs/b' --out=/home/ann/inc kworker/0:1 I/O C:\Users\ann"#,
    );
    assert_eq!(
        paths,
        "cc -I[path-1] [path-2] '[path-3]' --out=[path-1] kworker/0:1 I/O [path-4]"
    );
    let hosts = cleaned(
        Kind::Hosts,
        "build7: ssh ann@db.example.org 10.0.0.7 https://db.example.org/a fe80::1 add::face",
    );
    assert_eq!(
        hosts,
        "[host-1]: ssh ann@[host-2] [host-3] https://[host-2]/a [host-4] add::face"
    );
    assert_eq!(
        cleaned(Kind::Hosts, r"GET / HTTP/1.1\r\nHost: db.test\r\n"),
        r"GET / HTTP/1.1\r\nHost: [host-1]\r\n"
    );
    assert_eq!(
        cleaned(Kind::Paths, "0x7ffe /* 1 var */"),
        "0x7ffe /* 1 var */"
    );
}

#[test]
fn passwords_in_xml_and_sql_and_tokens_in_paths_are_masked() {
    let masker = super::credentials::Masker::knowing(Default::default());
    for text in [
        "<password>otter</password>",
        "ALTER ROLE a PASSWORD 'otter'",
        "IDENTIFIED BY 'otter'",
    ] {
        assert_eq!(masker.text(text), text.replace("otter", "[masked]"));
    }
    for start in [
        "POST /services/T01/B02/",
        "https://example.org/api/webhooks/12/",
        "https://example.org/bot12:",
    ] {
        assert_eq!(
            masker.text(&format!("{start}{}", "otter".repeat(7))),
            format!("{start}[masked]")
        );
    }
}

#[test]
fn a_secret_that_is_an_array_of_numbers_gets_one_mask() {
    for secret in [
        "[104,117,104]",
        "[[1,2],[1,3]]",
        r#"["h","u","h"]"#,
        r#"{"0":104,"1":117}"#,
    ] {
        assert_eq!(
            masked_args(&format!(r#"{{"sizes":[1,2],"token":{secret}}}"#)),
            r#"{"sizes":[1,2],"token":"[masked]"}"#
        );
    }
}
