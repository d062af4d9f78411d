//! Markdown as a tree that the page builds elements from. No HTML is made, so none can be smuggled.
//!
//! A node is text, or `[tag, attributes, ...children]`. An outermost one also says `at` which
//! UTF-16 offset its first line begins, so that the page need not send finished blocks again.

mod math;

use math_core::MathDisplay;
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TextMergeWithOffset,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::Caller;
use crate::limits::web::{MARKDOWN_BYTES_MAX, MARKDOWN_DEPTH_MAX, MARKDOWN_MARKS_MAX};
use crate::net::pipe::Pipe;
use crate::web::http::context::{RequestContext, typed};
use crate::web::http::failure::{Failure, Outcome};

const OPTIONS: Options = Options::ENABLE_STRIKETHROUGH
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_TABLES)
    .union(Options::ENABLE_MATH);

pub async fn parse(mut ctx: RequestContext, _: Caller) -> Outcome {
    #[derive(Deserialize)]
    struct Form {
        text: String,
    }
    // Escaping as JSON may double it.
    let Form { text } = serde_json::from_str(&ctx.text_body(2 * MARKDOWN_BYTES_MAX as u64).await?)
        .map_err(|cause| Failure::bad_request(format!("invalid JSON body: {cause}")))?;
    let blocks = blocks(&text).ok_or_else(|| {
        Failure::too_large(format!(
            "`text` is over the limit of {MARKDOWN_BYTES_MAX} bytes or {MARKDOWN_MARKS_MAX} marks"
        ))
    })?;
    Ok(typed("application/json", Pipe::whole(blocks)))
}

/// `None` if the text is over the limits.
pub fn blocks(source: &str) -> Option<String> {
    if source.len() > MARKDOWN_BYTES_MAX || marks(source) > MARKDOWN_MARKS_MAX {
        return None;
    }
    let text = math::with_dollars(source, OPTIONS);
    let mut tree = Tree { json: "[".into(), ..Tree::default() };
    let mut counted = 0;
    for (event, place) in
        TextMergeWithOffset::new(Parser::new_ext(&text, OPTIONS).into_offset_iter())
    {
        if tree.open.is_empty() {
            let line = text[..place.start].rfind('\n').map_or(0, |end| end + 1).max(counted);
            tree.at += text[counted..line].encode_utf16().count();
            counted = line;
        }
        let (written, after) = (&source[place.clone()], &source[place.end..]);
        match event {
            // Prices and variables, as in "$5-$10" and "$HOME/$USER".
            Event::InlineMath(_)
                if written.ends_with('$')
                    && after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '{') =>
            {
                tree.push(json!(written));
            }
            Event::InlineMath(latex) => tree.formula(&latex, MathDisplay::Inline, written),
            Event::DisplayMath(latex) => tree.formula(&latex, MathDisplay::Block, written),
            event => tree.take(event),
        }
    }
    Some(tree.json + "]")
}

/// About how many nodes the parser may make. It pads a table's short rows, so a few bytes can
/// make many cells.
fn marks(text: &str) -> usize {
    let (mut marks, mut columns) = (0, 0);
    for line in text.lines().flat_map(|line| line.split('\r')) {
        if line.trim_matches([' ', '\t']).is_empty() {
            columns = 0;
        } else if line.bytes().all(|byte| b"|-:> \t".contains(&byte)) {
            columns = columns.max(line.matches('|').count());
        }
        marks += 1 + line.bytes().filter(u8::is_ascii_punctuation).count().max(columns);
    }
    marks
}

fn is_line_break(html: &str) -> bool {
    html.trim_matches(['<', '>', '/', ' ']).eq_ignore_ascii_case("br")
}

#[derive(Default)]
struct Tree {
    json: String,
    at: usize,
    /// For each open tag, how many elements it opened.
    open: Vec<usize>,
    alignments: Vec<Alignment>,
    /// Cells of this table so far. The first row's are its header.
    cells: usize,
}

impl Tree {
    fn formula(&mut self, latex: &str, display: MathDisplay, written: &str) {
        self.push(math::tree(latex, display).unwrap_or_else(|| json!(written)));
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => {
                let opened = if self.open.len() < MARKDOWN_DEPTH_MAX { self.start(tag) } else { 0 };
                self.open.push(opened);
            }
            Event::End(_) => self.json += &"]".repeat(self.open.pop().unwrap_or(0)),
            Event::InlineHtml(html) if is_line_break(&html) => self.push(json!(["br", {}])),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.push(json!(*text))
            }
            Event::Code(text) => self.push(json!(["code", {}, *text])),
            Event::SoftBreak | Event::HardBreak => self.push(json!(["br", {}])),
            Event::Rule => {
                self.element("hr", json!({}));
                self.json.push(']');
            }
            Event::TaskListMarker(checked) => self.push(
                json!(["input", { "type": "checkbox", "aria-label": "Done", "disabled": true, "checked": checked }]),
            ),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) -> usize {
        let plain = json!({});
        let (name, attributes) = match tag {
            Tag::Paragraph => ("p", plain),
            Tag::HtmlBlock => ("p", json!({ "class": "plain" })),
            // The page's own title is its only h1.
            Tag::Heading { level, .. } => {
                (["h2", "h3", "h4", "h5", "h6", "h6"][level as usize - 1], plain)
            }
            Tag::BlockQuote(_) => ("blockquote", plain),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                ("pre", json!({ "lang": info.split_whitespace().next() }))
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => ("pre", plain),
            Tag::List(Some(start)) => ("ol", json!({ "start": start })),
            Tag::List(None) => ("ul", plain),
            Tag::Item => ("li", plain),
            Tag::Table(alignments) => {
                (self.alignments, self.cells) = (alignments, 0);
                self.element("table", plain);
                self.json += r#",["tbody",{}"#;
                return 2;
            }
            Tag::TableHead | Tag::TableRow => ("tr", plain),
            Tag::TableCell => self.cell(),
            Tag::Emphasis => ("em", plain),
            Tag::Strong => ("strong", plain),
            Tag::Strikethrough => ("del", plain),
            Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
                ("a", json!({ "href": format!("mailto:{dest_url}") }))
            }
            // Loading an image would tell its server what the model put in the address.
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } if is_safe(&dest_url) => {
                ("a", json!({ "href": *dest_url }))
            }
            _ => return 0,
        };
        self.element(name, attributes);
        1
    }

    fn cell(&mut self) -> (&'static str, Value) {
        let columns = self.alignments.len().max(1);
        let name = if self.cells < columns { "th" } else { "td" };
        let attributes = match self.alignments.get(self.cells % columns) {
            Some(Alignment::Center) => json!({ "class": "center" }),
            Some(Alignment::Right) => json!({ "class": "right" }),
            _ => json!({}),
        };
        self.cells += 1;
        (name, attributes)
    }

    /// Leaves the element open, for its children.
    fn element(&mut self, name: &str, mut attributes: Value) {
        if self.open.is_empty() {
            attributes["at"] = self.at.into();
        }
        self.push(json!([name, attributes]));
        self.json.pop();
    }

    fn push(&mut self, node: Value) {
        if self.json.len() > 1 {
            self.json.push(',');
        }
        self.json += &node.to_string();
    }
}

fn is_safe(address: &str) -> bool {
    let begins = |scheme: &str| {
        address.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    };
    ["https://", "http://", "mailto:"].into_iter().any(begins)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn tree(text: &str) -> Value {
        serde_json::from_str(&blocks(text).unwrap()).unwrap()
    }

    #[test]
    fn blocks_say_where_their_line_begins_in_utf16() {
        let expected = json!([
            ["p", { "at": 0 }, "é😀"],
            ["pre", { "at": 5 }, "x\n"],
            ["hr", { "at": 12 }],
        ]);
        assert_eq!(tree("é😀\n\n    x\n\n---"), expected);
    }

    #[test]
    fn a_table_has_a_header_and_alignment() {
        let right = json!({ "class": "right" });
        let head = json!(["tr", {}, ["th", {}, "a"], ["th", right, "b"]]);
        let row = json!(["tr", {}, ["td", {}, "1"], ["td", right, "2"]]);
        let expected = json!([["table", { "at": 0 }, ["tbody", {}, head, row]]]);
        assert_eq!(tree("a|b\n-|-:\n1|2"), expected);
    }

    #[test]
    fn html_is_text_and_only_safe_links_are_links() {
        assert_eq!(tree("a <b>"), json!([["p", { "at": 0 }, "a ", "<b>"]]));
        for address in ["javascript:x", "JaVa&#x53;cript:x", "data:text/html,x", "/logout", "//a"] {
            assert_eq!(tree(&format!("[x]({address})")), json!([["p", { "at": 0 }, "x"]]));
        }
        let link = json!([["p", { "at": 0 }, ["a", { "href": "HTTPS://a.test/" }, "x"]]]);
        assert_eq!(tree("![x](HTTPS://a.test/)"), link);
    }

    #[test]
    fn depth_and_padded_cells_are_bounded() {
        let deep = blocks(&(">".repeat(5000) + "x")).unwrap();
        assert_eq!(deep.matches("blockquote").count(), MARKDOWN_DEPTH_MAX);
        let wide = format!("{}\n{}\n{}", "a|".repeat(500), "-|".repeat(500), "x\n".repeat(500));
        assert_eq!(blocks(&wide), None);
    }

    #[test]
    fn a_cell_may_break_its_line() {
        let cell = json!(["th", {}, "a", ["br", {}], "b", ["br", {}], "c"]);
        assert_eq!(tree("|a<br>b<BR />c|\n|-|")[0][2][2][2], cell);
    }

    #[test]
    fn formulas_become_mathml_however_they_are_marked() {
        for text in ["$x^2$", "$$x^2$$", r"\(x^2\)", r"\( x^2 \)", r"\[x^2\]", "\\[\nx^2\n\\]"] {
            let formula = &tree(text)[0][2];
            assert_eq!(formula[0], "math", "{text}");
            assert!(formula.to_string().contains(r#"["msup",{},["mi",{},"x"],["mn",{},"2"]]"#));
        }
        for latex in [
            r"\text{pH} = -\log_{10}[\mathrm{H}^+] < 7",
            r"\frac{a_1}{b_2} \, \text{ mol } \quad 5\%",
            r"\begin{aligned} a &= 1 \\ b &= \sqrt{2} \end{aligned}",
        ] {
            assert_eq!(tree(&format!(r"\[{latex}\]"))[0][2][0], "math", "{latex}");
        }
    }

    #[test]
    fn what_only_looks_like_a_formula_stays_as_written() {
        let said = |text| {
            let paragraph = tree(text)[0].as_array().unwrap()[2..].to_vec();
            paragraph.iter().map(|piece| piece.as_str().unwrap().to_owned()).collect::<String>()
        };
        for text in
            ["$5 and $10", "$5-$10", "$HOME/$USER", "${A}:${B}", r"$\nosuch{x}$", r"\(\nosuch\)"]
        {
            assert_eq!(said(text), text);
        }
        assert_eq!(said(r"\[1\] and \\(x\\)"), r"[1] and \(x\)");
        assert_eq!(tree(r"`\(x\)`")[0][2], json!(["code", {}, r"\(x\)"]));
        assert_eq!(said("```\n\\(x\\)\n```"), "\\(x\\)\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_gives_blocks_in_order(text in r#"([-*#>|`~\[\]()<!:"\\ \n\r\t$^{}]|1\.|é|😀|http://a){0,80}"#) {
            let places = tree(&text).as_array().unwrap().iter().map(|block| block[1]["at"].as_u64().unwrap()).collect::<Vec<_>>();
            prop_assert!(places.is_sorted());
            prop_assert!(places.iter().all(|at| *at as usize <= text.encode_utf16().count()));
        }
    }
}
