//! The limit on how deeply HTML may nest.
//!
//! The inliner and the text converter recurse, and the parser slows with the square of the depth.
//! Only a real parser knows the depth (`<p><p>` is flat, `<div/><div/>` is not), so one reads the
//! source a little at a time and is stopped as soon as too many elements are open.

use std::cell::Cell;

use html2text::{Element, Handle, RcDom};
use html5ever::tendril::TendrilSink;
use html5ever::tree_builder::Tracer;

pub const MAX_DEPTH: usize = 512;

struct Counter(Cell<usize>);

impl Tracer for Counter {
    type Handle = Handle;

    fn trace_handle(&self, _: &Handle) {
        self.0.set(self.0.get() + 1);
    }
}

pub fn check(html: &str) -> Result<(), String> {
    let too_deep = || format!("its elements nest more than {MAX_DEPTH} levels deep");
    let mut parser = html5ever::parse_document(RcDom::default(), Default::default());
    let mut rest = html;
    while !rest.is_empty() {
        let chunk;
        (chunk, rest) = rest.split_at(rest.ceil_char_boundary(2048));
        parser.process(chunk.into());
        // The parser holds an open element at most twice, beside a few handles of its own.
        let held = Counter(Cell::new(0));
        parser.tokenizer.sink.trace_handles(&held);
        if held.0.get() > 2 * MAX_DEPTH + 16 {
            return Err(too_deep());
        }
    }

    // The document, `html` and `body` are not the author's levels.
    let dom = parser.finish();
    let mut level = vec![dom.document.clone()];
    for _ in 0..MAX_DEPTH + 3 {
        level = level.iter().flat_map(|node| node.children.borrow().clone()).collect();
    }
    if level.iter().any(|node| matches!(node.data, Element { .. })) { Err(too_deep()) } else { Ok(()) }
}
