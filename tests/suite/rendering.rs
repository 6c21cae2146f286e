//! What a reader's copy holds: merge fields, CSS, MIME and plain text.

use crate::support::*;

#[tokio::test]
async fn merge_fields_are_filled_and_stay_text() {
    let world = World::new().await;
    let csv = "email,name,Home Town,site\nr1@example.org,\"<b>Zoë</b> & Co\",\"Brno\nBcc: x@example.org\",javascript:alert(1)\nr2@example.org,,,https://example.net/a?b&c\n";
    let html = r#"<p title={{name}}>Hi {{ first_name | default("there") }} of {{ home_town }}</p><a href="{{site}}">site</a>
                  {% raw %}{{ as is }}{% endraw %}"#;
    let copies =
        world.copies(csv, json!({"subject": "For {{ fields.home_town | default('you') }}", "html": html})).await;

    assert_eq!(copies[0].subject(), "For Brno Bcc: x@example.org");
    assert_eq!(copies[0].header("Bcc"), None);
    assert_has(&copies[0].html(), r#"<p title="&lt;b&gt;Zoë&lt;/b&gt; &amp; Co">Hi &lt;b&gt;Zoë&lt;/b&gt; of Brno"#);
    assert_has(&copies[0].html(), r#"<a href="">site</a>"#);
    assert_has(&copies[0].text(), "Hi <b>Zoë</b> of Brno");
    assert_has(&copies[0].html(), "{{ as is }}");
    assert_eq!(copies[0].parsed().to().unwrap().first().unwrap().name(), Some("<b>Zoë</b> & Co"));

    assert_eq!(copies[1].subject(), "For you");
    assert_has(&copies[1].html(), r#"Hi there of </p><a href="https://example.net/a?b&amp;c">"#);
}

#[tokio::test]
async fn what_would_need_a_render_per_reader_is_refused_with_its_line() {
    let world = World::new().await;
    let newsletter = world.newsletter(1).await;
    let save = async |html: &str| {
        world.try_post(&format!("{newsletter}/issues"), json!({"subject": "News", "html": html})).await
    };

    save("<p>\n\n{% if vip %}Hi{% endif %}").await.invalid("html", "line 3: `{% if vip %}`");
    save("{{ name | upper }}").await.invalid("html", "line 1: `{{ name | upper }}`");
    save("\n<style>p{color:{{ colour }} }</style>")
        .await
        .invalid("html", "line 2: a merge tag cannot stand in a stylesheet");
    save("<p {{ more }}>").await.invalid("html", "an attribute's name");
    save(&"<div>".repeat(513)).await.invalid("html", "512 levels");
    save(&"<b>".repeat(600_000)).await.invalid("html", "512 levels");
    save(&"x".repeat(2 * 1024 * 1024 + 1)).await.refused(413, "2 MB");
    save(&format!("<style>i{{content:'{}'}}</style>{}", "x".repeat(100_000), "<i></i>".repeat(1000)))
        .await
        .invalid("html", "16 MB");
    assert!(world.all(&format!("{newsletter}/issues")).await.is_empty());

    save("<!-- Try {{Campaign-Name}} -->Hi").await.ok();
    save("<!-- x --><!--[if mso]>{{#each}}<![endif]-->").await.invalid("html", "{{#each}}");
    save(&("<div>".repeat(512) + "deep")).await.ok();
    let misspelt = format!("/issues/{}", save("Hi {{ frist_name }}").await.ok()["id"]);
    world.press(&misspelt, "send").await.invalid("content", "no reader has the field `frist_name`");
}

#[tokio::test]
async fn markdown_gets_a_layout_and_keeps_tags_in_links() {
    let world = World::new().await;
    let markdown = "# Title\n\n*Hi* {{ first_name }}, see [yours](https://example.com/me?e={{ email }}).";
    let copy = world
        .copies("email,name\na+x@example.org,\"Lind, Ana\"", json!({"subject": "News", "markdown": markdown}))
        .await
        .remove(0);

    assert_has(&copy.html(), "<em>Hi</em> Ana, see");
    assert_has(&copy.html(), "<h1 style=\"");
    let links = copy.attributes("href");
    assert_eq!(world.follow(&links[0]).await, "https://example.com/me?e=a%2Bx%40example.org");
    assert_eq!(links[1..], [copy.unsubscribe_url()]);
}

#[tokio::test]
async fn rules_that_cannot_be_inlined_are_kept_and_still_win() {
    let world = World::new().await;
    let html = world
        .copy(
            r##"<style>.c{width:560px} p{color:#111} a:hover{color:red} @media(max-width:480px){.c{width:100%!important}}
            @media(prefers-color-scheme:dark){p{color:#eee;background:#111}}</style><div class="c"><p><a href="#t">x</a></p></div>"##,
        )
        .await
        .html();

    assert_has(&html, r#"<div class="c" style="width: 560px;">"#);
    assert_has(&html, "a:hover{color:red !important}");
    assert_has(&html, "@media(max-width:480px){.c{width:100%!important}}");
    assert_has(&html, "{p{color:#eee !important;background:#111}}");
}

#[tokio::test]
async fn important_survives_inlining() {
    let world = World::new().await;
    let copy = world.copy(r#"<style>.pre{display:none!important} p{color:red}</style><p class="pre" style="display:block;color:green">teaser</p>"#).await;
    let style = copy.attributes("style")[0].replace(' ', "");
    assert_has(&style, "display:none!important");
    assert_has(&style, "color:green");
    assert_lacks(&style, "color:red");
}

#[tokio::test]
async fn the_doctype_and_outlook_comments_survive_byte_for_byte() {
    let doctype = r#"<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Transitional//EN" "http://www.w3.org/TR/xhtml1/DTD/xhtml1-transitional.dtd">"#;
    let comments =
        r##"<!--[if mso]><v:oval fillcolor="#036"></v:oval><![endif]--><!--[if !mso]><!--><p>Hi</p><!--<![endif]-->"##;
    let html = World::new().await.copy(&format!("{doctype}<body>{comments}")).await.html();
    assert!(html.starts_with(doctype));
    assert_has(&html, comments);
}

#[tokio::test]
async fn the_wire_has_short_crlf_lines_and_decodes_to_the_source() {
    let world = World::new().await;
    let long = "<b>word</b>".repeat(300);
    let copy = world
        .copy(&format!("{long}<pre>a\nb\r\nc\rd\n.\n.dot</pre><a href=\"{{{{unsubscribe_url}}}}\">Leave</a>"))
        .await;

    let raw = copy.raw();
    let (head, body) = raw.split_once("\r\n\r\n").unwrap();
    assert!(raw.split("\r\n").all(|line| !line.contains(['\r', '\n'])));
    assert!(body.lines().all(|line| line.len() <= 76));
    assert_has(
        &copy.html(),
        &format!("{long}<pre>a\r\nb\r\nc\r\nd\r\n.\r\n.dot</pre><a href=\"{}\">", copy.unsubscribe_url()),
    );
    for name in ["Date:", "Message-ID:", "From:", "To:", "Subject:", "List-Unsubscribe:", "MIME-Version:"] {
        assert_eq!(head.lines().filter(|line| line.starts_with(name)).count(), 1, "{name}");
    }
    assert!(copy.header("Message-ID").unwrap().ends_with("@example.com>"));
    assert_eq!(copy.header("List-Unsubscribe-Post").unwrap(), "List-Unsubscribe=One-Click");
}

#[tokio::test]
async fn the_text_part_has_the_words_and_links_and_no_css() {
    let world = World::new().await;
    let html = r#"<style>p{margin:0}</style><p>Tea &amp; cake</p><p><a href="https://example.com/m?a=1&amp;b=2">Menu</a></p><a href="{{unsubscribe_url}}">Leave</a>"#;
    let copy = world.copy(html).await;

    let menu = &copy.attributes("href")[0];
    assert_eq!(
        copy.text().trim_end(),
        format!("Tea & cake\n\nMenu ( {menu} )\n\nLeave ( {} )", copy.unsubscribe_url())
    );
    assert_eq!(world.follow(menu).await, "https://example.com/m?a=1&b=2");
}

#[tokio::test]
async fn an_issue_without_an_unsubscribe_link_is_given_one() {
    let copy = World::new().await.copy("<p>Hello</p><!-- {{ unsubscribe_url }} -->").await;
    assert_eq!(copy.attributes("href"), [copy.unsubscribe_url()]);
    assert_has(&copy.text(), &copy.unsubscribe_url());
}
