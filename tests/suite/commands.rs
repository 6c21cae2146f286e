//! The command line and the settings.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_csv_file_and_a_markdown_file_become_a_sent_issue() {
    let (installation, relay) = (Installation::new("").await, Relay::start(Setup::default()).await);
    let server = installation.serve().await;
    server.api.account(&relay.url(), json!({})).await;
    installation.write("readers.csv", "Email;Name\nr1@example.org;Ana\nr2@example.org;\nnope;\n");
    installation.write("issue.md", "Hello {{ name | default(\"there\") }}");
    let run = async |arguments: &[&str]| {
        installation.run(&[arguments, &["--url", &server.api.base, "--newsletter", "Weekly"]].concat()).await
    };

    run(&["import", "readers.csv"]).await.fails_with("add --from ADDRESS");
    run(&["import", "missing.csv"]).await.fails_with("cannot read missing.csv");
    let imported = run(&["import", "readers.csv", "--from", SENDER]).await;
    assert_eq!(
        imported.stdout,
        "Imported: 2 created, 1 rejected.\n  line 4: \"nope\" is not an e-mail address: it has no @\n"
    );

    let sent = run(&["send", "issue.md", "--subject", "News"]).await;
    assert_eq!((sent.success, sent.stdout.as_str()), (true, "Issue 1 is sent: 2 sent.\n"));
    assert_has(&relay.copies_to("r2@example.org")[0].text(), "Hello there");

    run(&["send", "issue.md", "--subject", "News"]).await.fails_with("issue 1 has the same subject and text");
    assert!(run(&["send", "issue.md", "--subject", "News", "--again"]).await.success);
    assert_eq!(relay.copies_to("r2@example.org").len(), 2);

    relay.on(At::Mail, None, || "530 5.7.0 Authentication required".into());
    let failed = run(&["send", "issue.md", "--subject", "More"]).await;
    failed.fails_with("issue 3 has not reached everyone");
    assert_has(&failed.stdout, "530 5.7.0");
    relay.behave();
    let third = ["send", "--url", &server.api.base, "--issue", "3"];
    installation.run(&third).await.fails_with("Add --resume");
    assert_eq!(installation.run(&[&third[..], &["--resume"]].concat()).await.stdout, "Issue 3 is sent: 2 sent.\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dry_run_starts_no_newsletter_and_foretells_the_import() {
    let installation = Installation::new("").await;
    let server = installation.serve().await;
    installation.write("readers.csv", "Kontakt;Name\nr1@example.org;Ana\nR1@example.org;\nr2@example.org;\nnope;\n");
    let import = ["import", "readers.csv", "--url", &server.api.base, "--newsletter", "Weekly", "--from", SENDER];
    let run = async |more: &[&str]| installation.run(&[&import[..], &["--map", "Kontakt=email"], more].concat()).await;

    let said = run(&["--dry-run"]).await.stdout;
    assert_has(&said, "would give: 2 created, 1 duplicate, 1 rejected.\n  line 5: \"nope\"");
    run(&["--dry-run", "--map", "Town=name"]).await.fails_with("no column town");
    let foretold = run(&["--dry-run", "--json", "--rejected", "foretold.csv"]).await.stdout;
    assert!(server.api.all("/newsletters").await.is_empty());

    let real = run(&["--json", "--rejected", "real.csv"]).await.stdout;
    let [foretold, real] = [foretold, real].map(|printed| serde_json::from_str::<Value>(&printed).unwrap());
    assert_eq!(merged(real.clone(), foretold), merged(real, json!({"dry_run": true})));
    let file = |name| std::fs::read_to_string(installation.path(name)).unwrap();
    assert_eq!(file("foretold.csv"), file("real.csv"));
}

#[tokio::test]
async fn a_bad_setting_is_refused_by_name() {
    Installation::empty("batch_sise = 5").await.run(&["serve"]).await.fails_with("unknown setting `batch_sise`");
    Installation::empty("retry_base = 30")
        .await
        .run(&["serve"])
        .await
        .fails_with("`retry_base` cannot be \"30\": write a duration");

    let installation = Installation::new("").await;
    let with = async |name: &str, value: &str| Output::of(installation.command(&["serve"]).env(name, value)).await;
    with("POSTRIDER_CONCURRENCY", "0").await.fails_with("--concurrency");
    with("POSTRIDER_SECRET_KEY", "short").await.fails_with("at least 32 characters");
    with("POSTRIDER_SECRET_KEY", &"x".repeat(32)).await.fails_with("another secret key");
    installation.run(&["init", "--email", OWNER]).await.fails_with("set up already");
}

#[tokio::test]
async fn neither_a_key_nor_a_password_is_stored_as_it_is() {
    let installation = Installation::new("").await;
    let server = installation.serve().await;
    server.api.account("smtp://app:correct-horse@127.0.0.1:9", json!({})).await;
    let key = server.api.key.clone();
    server.terminate().await;

    let stored = installation.stored_text().await;
    assert_has(&stored, "smtp://app@127.0.0.1:9");
    assert!(!stored.contains("correct-horse") && !stored.contains(&key));
}

#[tokio::test]
async fn the_demo_sends_to_its_own_inbox() {
    let installation = Installation::empty("").await;
    let mut command = installation.command(&["demo", "--listen", "127.0.0.1:0", "--readers", "100"]);
    let mut demo = command.env("TMPDIR", installation.path("")).stdout(Stdio::piped()).spawn().unwrap();
    let (mut lines, mut printed) = (BufReader::new(demo.stdout.take().unwrap()).lines(), String::new());
    while !printed.contains("Ctrl-C") {
        printed += &(lines.next_line().await.unwrap().expect("the demo should go on running") + "\n");
    }
    assert_has(&printed, "98 sent, 2 failed");
    let admin =
        crate::admin::Browser::enter(printed.split("Admin").nth(1).unwrap().split_whitespace().next().unwrap()).await;
    admin.wait_for("", "Sending").await;
    admin.wait_for("/issues/1", "no such mailbox").await;

    let inbox =
        Api::new(printed.split("Inbox").nth(1).unwrap().split_whitespace().next().unwrap().into(), String::new());
    let page = async || inbox.http.get(&inbox.base).send().await.unwrap().text().await.unwrap();
    until("the summary", async || page().await.contains("Sent to 98 of 100")).await;
    assert_has(&page().await, "reader100@");
}

#[test]
fn the_settings_page_is_true_to_the_code() {
    let row = |setting: &clap::Arg| {
        let default = setting.get_default_values().first().map(|value| format!("`{}`", value.to_string_lossy()));
        format!("| `{}` | {} | {} |\n", setting.get_id(), default.unwrap_or_default(), setting.get_help().unwrap())
    };
    let table: String = postrider::settings::Settings::command().get_arguments().map(row).collect();
    let page = include_str!("../../docs/settings.md");
    assert!(page.ends_with(&format!("|---|\n{table}")), "docs/settings.md should end with these rows:\n{table}");
}

#[tokio::test]
async fn a_shell_can_complete_commands_and_settings() {
    let script = Installation::on_sqlite().run(&["completions", "bash"]).await.stdout;
    let ask = "COMP_WORDS=(postrider serve --publ); COMP_CWORD=2; _postrider postrider --publ serve; echo $COMPREPLY";
    let mut bash = tokio::process::Command::new("bash");
    assert_eq!(Output::of(bash.args(["-c", &format!("{script}\n{ask}")])).await.stdout, "--public-url\n");
}

#[tokio::test]
async fn a_flag_wins_over_a_variable_and_that_over_the_file() {
    let installation = Installation::on_sqlite();
    for (flags, folder) in [(&["--data-dir", "by-flag"][..], "by-flag"), (&[], "by-variable")] {
        let mut init = installation.command(&[&["init", "--email", OWNER], flags].concat());
        assert!(Output::of(init.env("POSTRIDER_DATA_DIR", "by-variable")).await.success);
        assert!(installation.path(folder).join("postrider.db").exists());
    }
    assert!(!installation.path("postrider.db").exists());
}
