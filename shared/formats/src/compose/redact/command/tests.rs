use proptest::prelude::*;

use super::*;

fn commands() -> Commands {
    Commands::new(Evidence::default())
}

/// Masks a line that is quoted as for a shell. In `expected`, `#` stands for the mask.
#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let shown: Vec<_> = cases
        .iter()
        .map(|(line, _)| commands().mask_quoted(line).replace(MASK, "#"))
        .collect();
    let wrong: Vec<_> = cases
        .iter()
        .zip(shown)
        .filter(|((_, expected), shown)| expected != shown)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_secret_is_masked_even_if_it_looks_like_a_word_a_number_or_a_path() {
    check(&[
        (
            "sshpass -p hunter ssh -v build make all",
            "sshpass -p # ssh -v build make all",
        ),
        ("redis-cli -a 100 ping", "redis-cli -a # ping"),
        (
            "mysql -psecret -pab -p -h localhost",
            "mysql -p# -p# -p -h localhost",
        ),
        (
            "aws configure set key wJalr/K7MDENG/bPx",
            "aws configure set key #",
        ),
        ("app upload /Jalr/K7MDENG/bPx", "app upload #"),
        ("app login test 100", "app login # #"),
        ("app swordfish 4711 --mode swordfish", "app # # --mode #"),
        (
            "app --password main.c --token /usr/x --pin 100",
            "app --password # --token # --pin #",
        ),
        ("app --password --otter --fast", "app --password # --fast"),
        ("app -otterpaw -sSuann:otter", "app -o# -s#"),
        ("app c2VjcmV0= T1RURVI= otter=1", "app # # #"),
        ("htpasswd -b users.txt user test", "htpasswd -b # # #"),
        ("cargo run -- -p otter", "cargo run -- -p #"),
        ("go run main.go -p 100", "go run main.go -p #"),
        ("app ---otter", "app --#"),
        ("rustc --cfg 'token=\"otter\"'", "rustc --cfg token=#"),
        ("cargo login otter", "cargo login #"),
        (
            "make deploy TARGET=otter --token otter",
            "make deploy TARGET=# --token #",
        ),
        (
            "gcc -DSALT=1 -D X=otter -Wp,-DY=otter a.c",
            "gcc -DSALT=# -D X=# -Wp,-DY=# a.c",
        ),
        (
            "java -Ddb.url=otter -Xmx2g -jar a.jar",
            "java -Ddb.url=# -Xmx2g -jar a.jar",
        ),
        ("cat ghp_0123456789abcdefghijklmnop", "cat #"),
    ]);
}

#[test]
fn a_word_that_may_be_a_password_shows_only_where_none_is_expected() {
    check(&[
        ("unrar x test 123 1024", "unrar x # # #"),
        (
            "app --phrase master -x 100 -ytest",
            "app --phrase # -x # -y#",
        ),
        ("app --phrase=summer.txt -a my.key", "app --phrase=# -a #"),
        ("app login me.in", "app login #"),
        ("sh deploy.sh root", "sh deploy.sh #"),
        ("env DEPLOY=test app", "env DEPLOY=# app"),
        (
            "java -Ddb.word=test -jar a.jar",
            "java -Ddb.word=# -jar a.jar",
        ),
        ("docker run -e CODE=123 app", "docker run -e CODE=# app"),
        ("ssh db unseal test", "ssh db # #"),
    ]);
    let lines = [
        "git commit --amend",
        "make -j2 all test",
        "sleep 0.2",
        "sh -c 'test -d build || exit 127'",
        "app serve --mode test --cache true -i in.csv out.png 35 0.25 1000000",
        "env NODE_ENV=production CC=gcc npm run test",
        "cmake -DBUILD_DOCS=release --build build",
    ];
    check(&lines.map(|line| (line, line)));
}

#[test]
fn the_whole_of_an_argument_is_masked() {
    check(&[
        ("app --password 'k9&Qv' --fast", "app --password # --fast"),
        ("app '--password=a b;c' x.c", "app --password=# x.c"),
        (
            "git commit -m 'the key is otter in main.c'",
            "git commit -m #",
        ),
        ("python3 -c 'login(\"otter\")' run", "python3 -c # run"),
    ]);
}

#[test]
fn of_a_url_only_the_host_stays() {
    check(&[
        (
            "curl https://example.org:8443/a/otter?b=c",
            "curl https://example.org:8443/#",
        ),
        ("curl http://[::1]/", "curl http://[::1]/"),
        (
            "psql postgres://ann:p@ss@db.example.org",
            "psql postgres://#@db.example.org",
        ),
        (
            "psql postgres://ann:12/ss@db.example.org",
            "psql postgres://#",
        ),
        (
            "app 'jdbc:sqlserver://db;password=otter'",
            "app 'jdbc:sqlserver://db;#'",
        ),
    ]);
}

#[test]
fn a_url_that_ends_like_a_file_is_no_file() {
    check(&[
        (
            "curl https://example.org/otter/a.json",
            "curl https://example.org/#",
        ),
        (
            "curl http://127.0.0.1:80/otter/a.json",
            "curl http://127.0.0.1:80/#",
        ),
        (
            "git clone https://example.org/otter/r.git",
            "git clone https://example.org/#",
        ),
        (
            "make URL=https://example.org/otter/a.tar.gz",
            "make URL=https://example.org/#",
        ),
        (
            "curl example.org/otter/a.json localhost:80/otter/a.json",
            "curl # #",
        ),
        ("app slack://Otter1/b", "app slack://#"),
    ]);
}

#[test]
fn words_that_only_identify_the_work_stay() {
    let lines = [
        "find src -type f",
        "git diff HEAD~2",
        "python3 -m unittest -q tests.test_cart",
    ];
    check(&lines.map(|line| (line, line)));
}

#[test]
fn a_command_in_a_title_or_a_name_is_masked() {
    assert_eq!(
        commands().mask_title("./deploy.sh otter"),
        "./deploy.sh [masked]"
    );
    assert_eq!(
        commands().mask_within("[2/5] ./deploy.sh otter"),
        "[2/5] ./deploy.sh [masked]"
    );
    assert_eq!(
        commands().mask_within("Running `tool --key otter`"),
        "Running `tool --key [masked]"
    );
    assert_eq!(
        commands().mask_within("Compiling ./a.c for otter"),
        "Compiling ./a.c for otter"
    );
}

#[test]
fn text_for_a_shell_is_split_as_the_shell_would() {
    check(&[
        (
            r#"bash -lc "cd /tmp && curl -u 'a:b;c' >out.txt 2>&1""#,
            "bash -lc 'cd /tmp && curl -u # >out.txt 2>&1'",
        ),
        (
            r#"sudo -E env A=otter sh -c "sh -c 'app otter'""#,
            r"sudo -E env A=# sh -c 'sh -c '\''app #'\'''",
        ),
        (
            "ssh localhost 'mysql -potter; ls'",
            "ssh localhost 'mysql -p#; ls'",
        ),
        (
            "sh -c 'echo test | sudo -S ls'",
            "sh -c 'echo # | sudo -S ls'",
        ),
        (
            "sh -c 'app $(echo a; ls otter) `ls otter` $HOME'",
            "sh -c 'app # # $HOME'",
        ),
        ("sh -c 'cat <<E\nls otter\nE'", "sh -c 'cat <<E\n#'"),
        ("sh -c 'cat <<<otter # ls otter'", "sh -c 'cat <<<# #'"),
        (
            "sh -c 'A=(ls otter); case $A in otter) ls;; esac'",
            "sh -c 'A=#; case $A in #) ls;; esac'",
        ),
        ("sh -c 'app --password k9&Qv'", "sh -c 'app --password #&#'"),
    ]);
}

#[test]
fn the_commands_of_a_build_stay_whole() {
    let lines = [
        "/usr/lib/gcc/x86_64-linux-gnu/12/cc1 -quiet -I inc -D NDEBUG -D LEVEL=3 token.c -march=x86-64 -O2 -o /tmp/ccX1.s",
        "x86_64-linux-gnu-g++-12 -std=c++20 -Isrc/auth key.cc -fno-plt -Wl,-z,relro -Wl,--hash-style=gnu -lssl -o shop",
        "clang -ffile-prefix-map=/build/shop=. -Wl,-rpath,/opt/a:/opt/b -DNAME -c a.c",
        "ld -plugin-opt=-pass-through=-lgcc -m elf_x86_64 -pie -o shop parser.o",
        "rustc --crate-name shop_core --edition=2021 src/lib.rs --cfg 'feature=\"std\"' -C metadata=b7ab5e03449e2084",
        "cargo build --release -p shop-core -j 12",
        "make -j4 -C frontend shop V=1",
        "python3.12 -u -m pytest tests/unit tests/test_cart.py::test_total -x",
        "node --max-old-space-size=6144 node_modules/@scope/cli/bin/run build",
        "git cherry-pick --no-edit HEAD",
        "bash -eo pipefail -c 'make shop | tee log.txt'",
        "sh -c 'mkdir -p gen && gcc -c \"my file.c\" 2>/dev/null || exit 1'",
        "timeout 0.25 ./server --port 8081 --threads=12 20000 65536 https://example.org/",
        "dd if=/dev/zero of=/dev/null bs=1M count=1234",
    ];
    check(&lines.map(|line| (line, line)));
}

#[test]
fn without_bounds_a_secret_may_go_on_over_several_words() {
    for (line, expected) in [
        (
            "app --password test run 100 --fast a.c",
            "app --password # # # --fast #",
        ),
        (
            "sh -c curl -u 'ann:test run' && ls gen",
            "sh -c curl -u # && ls gen",
        ),
        (
            r#""C:\Program Files\app.exe" /p 100 C:\data\a"#,
            r#""C:\Program Files\app.exe" # # C:\data\a"#,
        ),
    ] {
        assert_eq!(commands().mask_joined(line).replace(MASK, "#"), expected);
    }
}

#[test]
fn a_command_line_within_the_first_argument_is_masked_too() {
    assert_eq!(
        commands().mask_arguments(&["/usr/bin/app --key otter"], None),
        ["/usr/bin/app --key [masked]"]
    );
    assert_eq!(
        commands().mask_arguments(&["/opt/My App/app", "run"], None),
        ["/opt/My App/app", "run"]
    );
}

#[test]
fn endless_nesting_is_masked() {
    for line in [
        "sh -c ".repeat(20_000),
        format!("ld {}", "-a=".repeat(20_000)),
        format!("env {}", "A=".repeat(20_000)),
    ] {
        assert!(
            !commands()
                .mask_joined(&format!("{line}otter:"))
                .contains("otter")
        );
    }
}

proptest! {
    #[test]
    fn the_value_of_a_password_option_never_shows(secret in "[ -~é\n]{0,6}otter[ -~é\n]{0,6}") {
        let command = format!("app --password {} --fast", format_args!("'{}'", secret.replace('\'', r"'\''")));

        prop_assert_eq!(commands().mask_arguments(&["app", &format!("--token={secret}")], None), ["app", "--token=[masked]"]);
        prop_assert_eq!(&commands().mask_arguments(&["sh", "-c", &command], None)[2], "app --password [masked] --fast");
    }

    #[test]
    fn any_text_is_read_to_its_end(text in r#"(sh -c |[-a1é$(){}`'"\\ \n<>&|;#=:/@.]){0,40}"#) {
        let spelled = shell::tokens(&text).into_iter().map(|token| match token {
            Token::Word { raw, .. } => raw,
            Token::Space(text) | Token::Separator(text) | Token::Redirection(text) | Token::Data(text) => text,
        });
        prop_assert_eq!(&spelled.collect::<String>(), &text);
        commands().mask_quoted(&text);
        commands().mask_joined(&text);
        commands().mask_title(&text);
    }
}
