//! Other services' exports, workbooks and archives, and the import's options. The rows are made up.

use std::io::Write;

use reqwest::Method;

use crate::support::*;

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Each reader as the start of her address, her status, and the day that she joined.
async fn standing(world: &World, newsletter: &str) -> Vec<String> {
    let all = world.all(&format!("{newsletter}/subscribers")).await;
    all.iter()
        .map(|reader| {
            format!(
                "{} {} {}",
                &text(&reader["email"])[..1],
                text(&reader["status"]),
                &text(&reader["created_at"])[..10]
            )
        })
        .collect()
}

#[tokio::test]
async fn each_services_leavers_stay_leavers_and_consent_dates_are_kept() {
    let start = "Email Address,First Name,Last Name,OPTIN_TIME,CONFIRM_TIME,CONFIRM_IP";
    let mailchimp = zip(&[
        ("one.csv", format!("{start},LAST_CHANGED,TAGS\na@example.org,Ana,Lind,2020-01-01 09:00:00,2020-01-02 10:00:00,192.0.2.7,,\"\"\"VIP\"\",\"\"Brno\"\"\"").as_bytes()),
        ("two.csv", format!("{start},UNSUB_TIME\nb@example.org,,,2020-01-02 10:00:00,,,2021-05-06 07:08:09").as_bytes()),
        ("__MACOSX/._two.csv", b"\0\x05"),
    ]);
    let substack = zip(&[
        ("email_list.road.csv", b"email,active_subscription,email_disabled,created_at\na@example.org,false,false,2020-01-02T10:00:00.000Z\nb@example.org,true,TRUE,2020-01-02T10:00:00.000Z"),
        ("posts/1.opens.csv", b"post_id,email\n1,gone@example.org"),
    ]);
    let files: [Vec<u8>; 8] = [
        mailchimp,
        substack,
        "email,joined,opted out\na@example.org,43832,\nb@example.org,43832.5,x".into(),
        "id,email,name,subscribed_to_emails,created_at,deleted_at,labels\n1,a@example.org,,true,2020-01-02T10:00:00Z,,\n2,b@example.org,,false,2020-01-02T10:00:00Z,,".into(),
        "uuid,email,attributes,status,created_at\nu,a@example.org,\"{\"\"City\"\": 1}\",enabled,2020-01-02 10:00:00.123 +0000 UTC\nv,b@example.org,{},blocklisted,2020-01-02 10:00:00 +0000 UTC".into(),
        "secondary_id,email_address,type,creation_date,unsubscription_date,metadata\n1,a@example.org,premium,2020-01-02 10:00:00+00:00,2019-01-01,{'x': 1}\n2,b@example.org,removed,2020-01-02,,".into(),
        "\u{feff}first_name,email,created_at,status,state\nAna,a@example.org,2020-01-02 10:00:00 UTC,active,Ohio\nBo,b@example.org,2020-01-02 10:00:00 UTC,cancelled,Iowa".into(),
        "Email,Joined,Unsubscribed\na@example.org,\"Jan 2, 2020 3:04 PM\",no\nb@example.org,2.1.2020,yes".into(),
    ];
    let world = World::new().await;
    for (number, file) in files.into_iter().enumerate() {
        let newsletter = world.newsletter(0).await;
        world.import(&newsletter, file.clone()).await;
        assert_eq!(
            standing(&world, &newsletter).await,
            ["a active 2020-01-02", "b unsubscribed 2020-01-02"],
            "file {number}"
        );
        assert_eq!(world.import(&newsletter, file).await["duplicates"], 2, "file {number}");
    }
    let ana = world.get("/subscribers/1/data").await;
    assert_eq!(
        [&ana["name"], &ana["tags"], &ana["consents"][0]["ip"]],
        [&json!("Ana Lind"), &json!(["brno", "vip"]), &json!("192.0.2.7")]
    );
    assert_eq!(world.get("/subscribers/2/data").await["consents"][1]["at"], "2021-05-06T07:08:09.000Z");
}

#[tokio::test]
async fn a_workbook_is_read_like_its_csv() {
    let cell = |at: &str, text: &str| format!(r#"<c r="{at}" t="inlineStr"><is><t>{text}</t></is></c>"#);
    let rows = [
        format!(r#"<row r="1">{}</row>"#, cell("A1", "Our readers")),
        format!(r#"<row r="3">{}{}</row>"#, cell("B3", "E-mail"), cell("C3", "Joined")),
        format!(
            r#"<row r="4">{}<c r="C4" s="1"><v>43832</v></c></row><row r="6">{}</row>"#,
            cell("B4", "a@example.org"),
            cell("B6", "nope")
        ),
    ];
    let relationships = |kind: &str, target: &str| {
        format!(
            r#"<Relationships><Relationship Id="r1" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let workbook = zip(&[
        ("_rels/.rels", relationships("officeDocument", "xl/workbook.xml").as_bytes()),
        ("xl/workbook.xml", br#"<workbook xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"><sheets><sheet name="List" sheetId="1" r:id="r1"/></sheets></workbook>"#),
        ("xl/_rels/workbook.xml.rels", relationships("worksheet", "worksheets/sheet1.xml").as_bytes()),
        ("xl/styles.xml", br#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#),
        ("xl/worksheets/sheet1.xml", format!("<worksheet><sheetData>{}</sheetData></worksheet>", rows.concat()).as_bytes()),
    ]);
    let world = World::new().await;
    let newsletter = world.newsletter(0).await;
    let import = world.import(&newsletter, workbook).await;
    assert_eq!(standing(&world, &newsletter).await, ["a active 2020-01-02"], "{import}");
    let rejected = world.get(&format!("/imports/{}/rejections.csv", import["id"])).await;
    assert_has(text(&rejected), "List,6,\"\"\"nope\"\" is not an e-mail address: it has no @\",,nope\r\n");
}

#[tokio::test]
async fn an_archive_that_would_unpack_past_the_limit_is_refused_unopened() {
    let mut bomb = zip(&[("a.csv", b"email\na@example.org")]);
    let entry = bomb.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    bomb[entry + 24..entry + 28].copy_from_slice(&2_000_000_000_u32.to_le_bytes());
    let world = World::new().await;
    assert_has(text(&world.import(&world.newsletter(0).await, bomb).await["error"]), "1 GB unpacked");
}

#[tokio::test]
async fn the_order_of_a_date_is_found_or_asked_for() {
    let world = World::new().await;
    let (newsletter, file) = (world.newsletter(0).await, "email,joined\na@example.org,01/02/2020\n");
    assert_has(
        text(&world.import(&newsletter, file).await["error"]),
        "01/02/2020 on line 2 could have the day or the month first",
    );
    world.import_with(&newsletter, "date_order=mdy", file).await;
    world.import(&newsletter, "email,joined\nb@example.org,01/02/2020\nc@example.org,13/02/20 9:30\n").await;
    assert_eq!(
        standing(&world, &newsletter).await,
        ["a active 2020-01-02", "b active 2020-02-01", "c active 2020-02-13"]
    );
}

#[tokio::test]
async fn a_dry_run_counts_as_the_import_does_and_columns_can_be_mapped() {
    let world = World::new().await;
    let newsletter = world.newsletter(1).await;
    let file = "Referrer,Kontakt,Jméno\nx@example.org,r1@example.org,One\nx@example.org,n@example.org,\nx@example.org,N@example.org,\n,bad,\n";
    let columns = r#"columns={"Kontakt":"email","Jméno":"name","Referrer":"ignore"}&tag=Spring"#;
    let counts =
        |import: Value| ["created", "updated", "duplicates", "rejected"].map(|count| import[count].as_u64().unwrap());

    assert_eq!(counts(world.import_with(&newsletter, &format!("{columns}&dry_run=true"), file).await), [1, 1, 1, 1]);
    assert_eq!(world.all(&format!("{newsletter}/subscribers?q=one")).await.len(), 0);
    assert_eq!(counts(world.import_with(&newsletter, columns, file).await), [1, 1, 1, 1]);
    assert_eq!(world.all(&format!("{newsletter}/subscribers?q=one&tag=spring")).await[0]["fields"], json!({}));
    assert_has(
        text(&world.import_with(&newsletter, r#"columns={"Nope":"name"}"#, "email\na@example.org").await["error"]),
        "no column nope",
    );
}

#[tokio::test]
async fn an_export_stays_text_and_imports_to_the_same_readers() {
    let world = World::new().await;
    let (first, second) = (world.newsletter(0).await, world.newsletter(0).await);
    let reader = json!({"email": "a@example.org", "name": "=cmd()", "fields": {"phone": "+420 1"}, "tags": ["x", "y"], "locale": "cs", "status": "unsubscribed"});
    world.post(&format!("{first}/subscribers"), reader).await;
    let file =
        world.request(Method::GET, &format!("{first}/subscribers.csv")).send().await.unwrap().bytes().await.unwrap();
    assert_has(&String::from_utf8_lossy(&file), "a@example.org,'=cmd(),unsubscribed,\"x, y\",cs,");

    world.import(&second, file.to_vec()).await;
    let same = async |id| merged(world.get(&format!("/subscribers/{id}")).await, json!({"id": 0, "newsletter_id": 0}));
    assert_eq!(same(1).await, same(2).await);
}
