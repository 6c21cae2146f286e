//! Files of readers, as people really save them.

use crate::support::*;

/// Each reader of a newsletter as `[email, name, fields, status]`.
async fn people(world: &World, newsletter: &str) -> Value {
    let all = world.all(&format!("{newsletter}/subscribers")).await;
    all.iter().map(|reader| json!([reader["email"], reader["name"], reader["fields"], reader["status"]])).collect()
}

fn tally(import: &Value) -> [u64; 4] {
    ["created", "updated", "duplicates", "rejected"].map(|count| import[count].as_u64().unwrap())
}

#[tokio::test]
async fn one_list_saved_in_many_ways_gives_the_same_readers() {
    let clean = "email,name,town\nana@example.com,\"Lind, Ana\",Malmö\nrene@example.com,René Côté,Orléans\n";
    let utf16: Vec<u8> =
        "\u{feff}email\tname\ttown\r\nana@example.com\tLind, Ana\tMalmö\r\nrene@example.com\tRené Côté\tOrléans"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
    let files: [Vec<u8>; 9] = [
        clean.into(),
        "\u{feff}Email;Name;Town\r\nana@example.com;\"Lind, Ana\";Malmö\r\nrene@example.com;René Côté;Orléans\r\n".into(),
        encoding_rs::WINDOWS_1252.encode(clean).0.into(),
        utf16,
        clean.replace('\n', "\r").into(),
        format!("Our readers, January\n\n,,\n{}", clean.replace('\n', "\n\n")).into(),
        "sep=|\n TOWN | E-Mail Address |Full Name|\nMalmö| ana@EXAMPLE.com |Lind, Ana|\nOrléans|rene@example.com|René Côté|\n".into(),
        "Adresse;name;town\nana@example.com;Lind, Ana;Malmö\nrene@example.com;René Côté;Orléans\n".into(),
        clean.replace("\nrene", "\nemail,name,town\nrene").into(),
    ];
    let expected = json!([
        ["ana@example.com", "Lind, Ana", {"town": "Malmö"}, "active"],
        ["rene@example.com", "René Côté", {"town": "Orléans"}, "active"],
    ]);
    let world = World::new().await;
    for (number, file) in files.into_iter().enumerate() {
        let newsletter = world.newsletter(0).await;
        assert_eq!(tally(&world.import(&newsletter, file).await), [2, 0, 0, 0], "file {number}");
        assert_eq!(people(&world, &newsletter).await, expected, "file {number}");
    }
}

#[tokio::test]
async fn addresses_pasted_without_a_header_are_all_taken() {
    let world = World::new().await;
    for file in [
        "Ana <a@example.com>\nb@example.com\n",
        "Ana <a@example.com>, b@example.com",
        "a@example.com,Ana\nb@example.com,",
    ] {
        let newsletter = world.newsletter(0).await;
        world.import(&newsletter, file).await;
        let expected = json!([["a@example.com", "Ana", {}, "active"], ["b@example.com", null, {}, "active"]]);
        assert_eq!(people(&world, &newsletter).await, expected, "{file}");
    }
}

#[tokio::test]
async fn an_import_brings_no_leaver_back_and_erases_nothing() {
    let world = World::new().await;
    let newsletter = world.newsletter(0).await;
    world
        .import(&newsletter, "email,name,status,town\nlee@example.com,,unsubscribed,\npat@example.com,Pat,,Graz\n")
        .await;

    let file = "email,name,status,town\nlee@example.com,Lee,active,\npat@example.com,,,\nsam@example.com,Sam,unsubscribed,\nSAM@example.com,Other,active,\n";
    let import = world.import(&newsletter, file).await;
    assert_eq!((tally(&import), &import["kept_out"]), ([1, 1, 2, 0], &json!(1)));
    let expected = json!([
        ["lee@example.com", "Lee", {}, "unsubscribed"],
        ["pat@example.com", "Pat", {"town": "Graz"}, "active"],
        ["sam@example.com", "Sam", {}, "unsubscribed"],
    ]);
    assert_eq!(people(&world, &newsletter).await, expected);

    assert_eq!(tally(&world.import(&newsletter, file).await), [0, 0, 4, 0]);
    assert_eq!(people(&world, &newsletter).await, expected);
    assert!(world.relay.record().copies.is_empty());
}

#[tokio::test]
async fn bad_rows_are_rejected_with_their_line_and_the_rest_goes_in() {
    let world = World::new().await;
    let file = "email,name,status\r\n\r\nok@example.com,\"Two\r\nlines\"\r\nnope,X\r\n,No Address\r\nb@example.com,Lind, Ana,\r\nc@example.com,C,active,extra\r\n";
    let import = world.import(&world.newsletter(0).await, file).await;

    assert_eq!(tally(&import), [1, 0, 0, 4]);
    let rejections = world.all(&format!("/imports/{}/rejections", import["id"])).await;
    for (rejection, (line, words)) in
        rejections.iter().zip([(5, "no @"), (6, "no address"), (7, "status \"Ana\""), (8, "4 cells")])
    {
        assert_eq!(rejection["line"], line);
        assert_has(text(&rejection["reason"]), words);
    }
}

#[tokio::test]
async fn a_stray_byte_in_a_utf8_file_costs_only_its_row() {
    let world = World::new().await;
    let rows = b"email;name\nrene@example.com;Ren\xe9\nasa@example.com;\xc3\x85sa\nold@example.com;J\xef\xbf\xbdrg\n";
    for mark in ["", "\u{feff}"] {
        let newsletter = world.newsletter(0).await;
        let import = world.import(&newsletter, [mark.as_bytes(), rows].concat()).await;
        let expected =
            json!([["asa@example.com", "Åsa", {}, "active"], ["old@example.com", "J\u{fffd}rg", {}, "active"]]);
        assert_eq!(people(&world, &newsletter).await, expected);
        let rejected = world.all(&format!("/imports/{}/rejections", import["id"])).await;
        assert_eq!((rejected.len(), &rejected[0]["line"]), (1, &json!(2)));
        assert_has(text(&rejected[0]["reason"]), "not UTF-8");
    }
    for (encoding, name) in [(encoding_rs::WINDOWS_1252, "René"), (encoding_rs::WINDOWS_1251, "Мария Кузнецова")]
    {
        let newsletter = world.newsletter(0).await;
        world.import(&newsletter, encoding.encode(&format!("email,name\na@example.com,{name}")).0).await;
        assert_eq!(people(&world, &newsletter).await[0][1], name);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_read_says_why_and_changes_nothing() {
    let world = World::new().await;
    let newsletter = world.newsletter(0).await;
    let open_quote = format!("email,name\n{},A\nx@example.com,\"Open\ny@example.com,B\n", readers(3000).join(",A\n"));
    let files = [
        ("", "empty"),
        ("name,town\nAna,Graz\n", "no column is named email"),
        ("work,home\na@example.com,b@example.com\n", "the columns work, home all hold"),
        ("Email,E-mail\na@example.com,b@example.com\n", "\"Email\" and \"E-mail\" mean the same"),
        ("\x7fELF\0\0\0", "not a text file"),
        (&open_quote, "line 3002"),
    ];
    for (file, words) in files {
        let import = world.import(&newsletter, file).await;
        assert_eq!(import["status"], "failed", "{import}");
        assert_has(text(&import["error"]), words);
    }
    assert_eq!(people(&world, &newsletter).await, json!([]));
}

#[tokio::test]
async fn an_import_goes_on_after_a_restart_and_counts_each_row_once() {
    let mut world = World::new().await;
    let newsletter = world.newsletter(0).await;
    let file = format!("email\n{}\nr1@example.org\n", readers(30_000).join("\n"));
    let started =
        Answer::to(world.request(reqwest::Method::POST, &format!("{newsletter}/imports")).body(file)).await.ok();
    let import = format!("/imports/{}", started["id"]);
    until("the first rows", async || world.get(&import).await["created"] != 0).await;
    world.stop().await;
    world.start().await;

    assert_eq!(tally(&world.wait(&import, "status", "done").await), [30_000, 0, 1, 0]);
}
