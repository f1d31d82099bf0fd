//! Markdown as a tree. HTML in it stays text, an image becomes a link, and a link leads only to the
//! web or to mail.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag};
use serde::Serialize;

/// What is nested deeper joins the element around it.
const MAX_DEPTH: usize = 24;

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Node {
    Text(String),
    Element(Element),
}

#[derive(Default, Serialize)]
pub(crate) struct Element {
    tag: &'static str,
    /// A link's address, a code block's language, a list's first number or a cell's alignment.
    #[serde(skip_serializing_if = "String::is_empty")]
    detail: String,
    children: Vec<Node>,
}

#[derive(Serialize)]
pub(crate) struct Document {
    blocks: Vec<Node>,
    /// How many of them no further text can change.
    finished: usize,
    /// The source of the others.
    rest: String,
}

pub(crate) fn parse(text: &str) -> Document {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut tree, mut open) = (Tree::default(), (0, 0));
    let whole_lines = text.rfind('\n').map_or(0, |at| at + 1);
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        // Until a block's first line is whole, it may yet turn out to belong to the one before.
        if tree.depth == 0 && range.start < whole_lines {
            open = (tree.blocks.len(), text[..range.start].rfind('\n').map_or(0, |at| at + 1));
        }
        tree.take(event);
    }
    Document { blocks: tree.blocks, finished: open.0, rest: text[open.1..].into() }
}

#[derive(Default)]
struct Tree {
    blocks: Vec<Node>,
    open: Vec<Element>,
    depth: usize,
    columns: Vec<Alignment>,
}

impl Tree {
    fn take(&mut self, event: Event<'_>) {
        let leaf = |tag, children| Node::Element(Element { tag, children, ..Element::default() });
        match event {
            Event::Start(tag) => {
                self.depth += 1;
                let element = self.element(tag);
                self.open.extend((self.depth <= MAX_DEPTH).then_some(element));
            }
            Event::End(_) => {
                self.depth -= 1;
                if let Some(mut element) = self.open.pop_if(|_| self.depth < MAX_DEPTH) {
                    if self.open.iter().chain([&element]).all(|it| !matches!(it.tag, "a" | "pre")) {
                        element.children =
                            element.children.into_iter().flat_map(with_links).collect();
                    }
                    self.add(Node::Element(element));
                }
            }
            Event::Code(code) => self.add(leaf("code", vec![Node::Text(code.into())])),
            Event::SoftBreak | Event::HardBreak => self.add(leaf("br", Vec::new())),
            Event::Rule => self.add(leaf("hr", Vec::new())),
            Event::TaskListMarker(is_done) => {
                self.add(Node::Text(if is_done { "☑ " } else { "☐ " }.into()))
            }
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.add(Node::Text(text.into())),
        }
    }

    fn add(&mut self, node: Node) {
        let siblings = self.open.last_mut().map_or(&mut self.blocks, |parent| &mut parent.children);
        match (siblings.last_mut(), node) {
            (Some(Node::Text(last)), Node::Text(more)) => *last += &more,
            (_, node) => siblings.push(node),
        }
    }

    fn element(&mut self, tag: Tag<'_>) -> Element {
        let bare = |tag| (tag, String::new());
        let (tag, detail) = match tag {
            Tag::Paragraph | Tag::HtmlBlock => bare("p"),
            Tag::Heading { level, .. } => {
                bare(["h3", "h4", "h5"].get(level as usize - 1).unwrap_or(&"h6"))
            }
            Tag::BlockQuote(_) => bare("blockquote"),
            Tag::CodeBlock(CodeBlockKind::Indented) => bare("pre"),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                ("pre", info.split([' ', ',']).next().unwrap_or("").into())
            }
            Tag::List(Some(first)) => ("ol", first.to_string()),
            Tag::List(None) => bare("ul"),
            Tag::Item => bare("li"),
            Tag::Table(columns) => {
                self.columns = columns;
                bare("table")
            }
            Tag::TableHead | Tag::TableRow => bare("tr"),
            Tag::TableCell => self.cell(),
            Tag::Emphasis => bare("em"),
            Tag::Strong => bare("strong"),
            Tag::Strikethrough => bare("s"),
            Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
                link(&format!("mailto:{dest_url}"))
            }
            Tag::Link { dest_url, .. } => link(&dest_url),
            Tag::Image { dest_url, .. } => {
                let (tag, detail) = link(&dest_url);
                return Element { tag, detail, children: vec![Node::Text("Image: ".into())] };
            }
            _ => bare("span"),
        };
        Element { tag, detail, children: Vec::new() }
    }

    fn cell(&self) -> (&'static str, String) {
        let [.., table, row] = &self.open[..] else { return ("td", String::new()) };
        let alignment = match self.columns.get(row.children.len()) {
            Some(Alignment::Center) => "center",
            Some(Alignment::Right) => "right",
            _ => "",
        };
        (if table.children.is_empty() { "th" } else { "td" }, alignment.into())
    }
}

fn link(address: &str) -> (&'static str, String) {
    let url = url::Url::parse(address)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https" | "mailto"));
    url.map_or(("span", address.into()), |url| ("a", url.into()))
}

/// Makes a link of each bare address.
fn with_links(node: Node) -> Vec<Node> {
    let Node::Text(text) = node else { return vec![node] };
    let (mut nodes, mut done) = (Vec::new(), 0);
    for (at, _) in text.match_indices("http") {
        if at < done || !["http://", "https://"].iter().any(|start| text[at..].starts_with(start)) {
            continue;
        }
        let word = text[at..].split(|c: char| !c.is_ascii_graphic() || "<>\"".contains(c)).next();
        let address =
            word.unwrap_or_default().trim_end_matches(['.', ',', ':', ';', '!', '?', ')', '\'']);
        let ((tag, detail), children) = (link(address), vec![Node::Text(address.into())]);
        nodes.extend([
            Node::Text(text[done..at].into()),
            Node::Element(Element { tag, detail, children }),
        ]);
        done = at + address.len();
    }
    nodes.push(Node::Text(text[done..].into()));
    nodes
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn text_in_any_pieces_gives_the_tree_of_the_whole() {
        let lines = [
            "",
            "",
            "plain é",
            "# Head",
            "- item",
            "  - inner",
            "1. one",
            "22. two",
            "   more",
            "> quote",
            "```rust",
            "```",
            "    code",
            "| a | b |",
            "|---|--:|",
            "---",
            "===",
            "**bold** `x`",
            "<b>",
            "- [x] done",
            "(http://a.test/b).",
        ];
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..3000 {
            let text = (0..rng.usize(..12))
                .map(|_| lines[rng.usize(..lines.len())])
                .collect::<Vec<_>>()
                .join("\n");
            let (mut left, mut rest, mut shown) = (&*text, String::new(), Vec::<Value>::new());
            while !left.is_empty() {
                let (piece, after) = left.split_at(left.ceil_char_boundary(rng.usize(1..9)));
                let document = parse(&(rest + piece));
                shown.extend(document.blocks[..document.finished].iter().map(|block| json!(block)));
                (left, rest) = (after, document.rest);
            }
            shown.extend(parse(&rest).blocks.iter().map(|block| json!(block)));
            assert_eq!(json!(shown), json!(parse(&text).blocks), "{text:?}");
        }
    }

    #[test]
    fn any_depth_of_nesting_keeps_its_text() {
        let tree = json!(parse(&format!("{}deep", "> ".repeat(50_000))).blocks).to_string();
        assert_eq!(
            (tree.matches("blockquote").count(), tree.matches("deep").count()),
            (MAX_DEPTH, 1)
        );
    }
}
