//! Taking a YAML to another box: the files that go with it, and the parts that it can do without.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use super::syntax::field::Field;
use super::with_root;
use crate::limits::config::VALUES_MAX;

/// Each only adds something. Leaving out anything else could lift a gate or a filter.
const OPTIONAL_KEYS: [&str; 9] = [
    "harness.sessions",
    "harness.memory.backend",
    "tls.cert_file",
    "tls.key_file",
    "tls",
    "llm.ca_file",
    "application_path",
    "expose.agent.web.listen",
    "expose.agent.web.http_listen",
];
const OPTIONAL_LISTS: [&str; 4] = ["commands", "mcp_clients", "mcp_servers", "agents"];

/// Every value that could be a path in or below the file's folder, relative to that folder.
pub fn relative_paths(text: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let _ = with_root(text, VALUES_MAX, None, &|_| None, |root| {
        let base = Path::new(root.get("root_directory").required().unwrap_or_default());
        paths.push(base.to_owned());
        collect_paths(&root, base, base, &mut paths);
        Ok(())
    });
    let stays_below = |path: &PathBuf| {
        path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    };
    let tidy = |path: PathBuf| path.iter().filter(|part| *part != ".").collect::<PathBuf>();
    let mut paths: Vec<_> = paths.into_iter().filter(stays_below).map(tidy).collect();
    paths.retain(|path| !path.as_os_str().is_empty());
    paths.sort();
    paths.dedup();
    paths
}

/// A program is found from `base`, and its arguments from its working directory.
fn collect_paths(field: &Field, base: &Path, working: &Path, paths: &mut Vec<PathBuf>) {
    if let Ok(text) = field.required() {
        // A line for a shell names its files as words.
        let words = text.split_whitespace().filter(|word| word.contains(['/', '.']));
        for name in words.chain([text]) {
            paths.extend([base.join(name), working.join(name)]);
        }
    }
    let working = field.get("directory").required().map_or(working.into(), |own| base.join(own));
    children(field).iter().for_each(|child| collect_paths(child, base, &working, paths));
}

fn children<'a>(field: &Field<'a>) -> Vec<Field<'a>> {
    let values = field.entries().unwrap_or_default().into_iter().map(|(_, value)| value);
    values.chain(field.items().unwrap_or_default()).collect()
}

/// `text` with the optional part around `line` made a comment. No line changes its number.
pub fn without_part_at(text: &str, line: usize) -> Option<String> {
    let lines: Vec<&str> = text.trim_start_matches('\u{feff}').split_inclusive('\n').collect();
    let span = with_root(text, VALUES_MAX, None, &|_| None, |root| {
        let keys = OPTIONAL_KEYS.map(|key| key.split('.').fold(root.clone(), |up, to| up.get(to)));
        let items = OPTIONAL_LISTS.iter().flat_map(|key| root.get(key).items().unwrap_or_default());
        Ok(keys.into_iter().filter(Field::is_set).chain(items).find_map(|part| {
            let span = span_from(&lines, part.line())?;
            // In `{a: 1, b: 2}` the neighbours would go too. The file itself starts on some line.
            let in_file: usize = children(&root).iter().map(|key| count_on(key, &span)).sum();
            (span.contains(&line) && in_file == count_on(&part, &span)).then_some(span)
        }))
    });
    let span = span.ok()??;
    let mark = |number| if span.contains(&number) { "# " } else { "" };
    Some((1..).zip(lines).flat_map(|(number, line)| [mark(number), line]).collect())
}

/// The numbers of line `first` and of those that are indented under it.
fn span_from(lines: &[&str], first: usize) -> Option<Range<usize>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let (head, rest) = lines.get(first.checked_sub(1)?..)?.split_first()?;
    let is_inside = |line: &&&str| match line.trim_start().chars().next() {
        None | Some('#') => true,
        Some('}' | ']') => indent(line) >= indent(head),
        Some(_) => indent(line) > indent(head),
    };
    Some(first..first + 1 + rest.iter().take_while(is_inside).count())
}

/// How many of `field` and the values in it begin on these lines.
fn count_on(field: &Field, span: &Range<usize>) -> usize {
    let below: usize = children(field).iter().map(|child| count_on(child, span)).sum();
    below + usize::from(span.contains(&field.line()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_from_the_root_and_from_a_working_directory() {
        let text = "root_directory: lab\ncommands: [{run: [./a, /b, ../c, d.py, 'sh f.sh'], directory: e}]";
        let paths = relative_paths(text);
        for wanted in ["lab", "lab/a", "lab/e", "lab/e/d.py", "lab/e/f.sh"] {
            assert!(paths.contains(&wanted.into()), "{wanted} in {paths:?}");
        }
        assert!(!paths.iter().any(|path| path.ends_with("b") || path.ends_with("c")));
    }

    #[test]
    fn only_an_optional_part_goes_and_never_its_neighbours() {
        for (text, line, left) in [
            (
                "commands:\r\n- name: a\r\n  run: [a]\r\n- name: b\r\n",
                3,
                Some("commands:\r\n# - name: a\r\n#   run: [a]\r\n- name: b\r\n"),
            ),
            ("tls:\n  names: [a]\n  key_file: b", 3, Some("tls:\n  names: [a]\n#   key_file: b")),
            ("\u{feff}tls: {key_file: b}\nicon: c", 1, Some("# tls: {key_file: b}\nicon: c")),
            (
                "agents: [\n {\n  a: 1\n },\n {}\n]",
                3,
                Some("agents: [\n#  {\n#   a: 1\n#  },\n {}\n]"),
            ),
            ("commands: [{name: a}, {name: b}]", 1, None),
            ("{tls: {key_file: b}, icon: c}", 1, None),
            ("harness:\n  confirm_tags: 3", 2, None),
        ] {
            assert_eq!(without_part_at(text, line).as_deref(), left, "{text}");
        }
    }
}
