//! Generated readers and bodies.

use std::fmt::Write;

/// Readers get such addresses, and the sink counts only these.
pub fn reader(number: usize) -> String {
    format!("u{number}@example.org")
}

pub fn reader_number(address: &[u8]) -> Option<usize> {
    std::str::from_utf8(address).ok()?.strip_prefix('u')?.split_once('@')?.0.parse().ok()
}

pub fn csv(readers: usize) -> String {
    (0..readers).fold(String::from("email,name,town\n"), |mut csv, number| {
        let _ = writeln!(csv, "{},Reader {number},Town {}", reader(number), number % 97);
        csv
    })
}

const SENTENCE: &str = "The coach left at six, with the letters for three towns and a parcel that nobody had claimed. ";

/// HTML of at least `bytes`, with a stylesheet, merge fields and a link in each paragraph.
pub fn html(bytes: usize) -> String {
    let mut html = String::from(
        "<style>p{margin:0 0 12px} @media(max-width:480px){p{font-size:18px}}</style>\
         <h1>Hello {{ first_name | default(\"there\") }} in {{ town }}</h1>",
    );
    for number in 0.. {
        if html.len() >= bytes {
            break;
        }
        let _ =
            writeln!(html, "<p>{}<a href=\"https://example.com/story/{number}\">Read on</a></p>", SENTENCE.repeat(12));
    }
    html
}

/// Plain lines that come to about `bytes`.
pub fn text(bytes: usize) -> String {
    format!("{}\r\n", &SENTENCE[..74]).repeat(bytes.div_ceil(76))
}
