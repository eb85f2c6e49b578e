//! The function, file and line in the name that a runtime gives to a piece of code.

use percent_encoding::percent_decode_str;

use crate::Runtime;

/// V8's prefixes for the code of JavaScript functions and scripts.
const V8_KINDS: [&str; 6] =
    ["JS", "Eval", "Script", "Function", "LazyCompile", "InterpretedFunction"];

/// What a JavaScript function without a name is called.
pub const ANONYMOUS: &str = "(anonymous)";

/// A function, the same for every tier that compiles it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Name {
    pub function: String,
    pub signature: Option<String>,
    pub declared: Option<(String, u32)>,
    pub discriminator: Option<String>,
}

pub fn parse(runtime: Option<Runtime>, text: &str) -> Name {
    let name = match runtime {
        Some(Runtime::Node) => javascript(text),
        Some(Runtime::Java) => java(text),
        Some(Runtime::DotNet) => dotnet(text),
        Some(Runtime::Python) | None => None,
    };
    name.unwrap_or_else(|| Name { function: text.into(), ..Name::default() })
}

/// `JS:*spin /app/main.js:1:14`, where the sign is the tier's.
fn javascript(text: &str) -> Option<Name> {
    let (_, rest) = text.split_once(':').filter(|(kind, _)| V8_KINDS.contains(kind))?;
    let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'']);
    let (rest, column) = rest.rsplit_once(':')?;
    let (rest, line) = rest.rsplit_once(':')?;
    // Both the name and the path may have spaces.
    let starts = [" /", " file://", " node:"].into_iter().filter_map(|start| rest.find(start));
    let (function, path) = rest.split_at(starts.min().or_else(|| rest.rfind(' '))?);
    let path = script_path(&path[1..]);
    let function = if function.is_empty() { ANONYMOUS } else { function };
    let declared = Some((path, line.parse().ok()?)).filter(|it| !it.0.is_empty() && it.1 > 0);
    let discriminator = Some(format!("column {column}"));
    Some(Name { function: function.into(), signature: None, declared, discriminator })
}

/// The path of a script, whose name is a URL if it is a module.
pub fn script_path(name: &str) -> String {
    match name.strip_prefix("file://") {
        Some(url) => percent_decode_str(url).decode_utf8_lossy().into(),
        None => name.to_owned(),
    }
}

/// `long app.Main.spin(int, long)`.
fn java(text: &str) -> Option<Name> {
    let (_, signature) = text.split_once(' ').filter(|_| text.ends_with(')'))?;
    let (function, _) = signature.split_once('(').filter(|(name, _)| name.contains('.'))?;
    Some(Name { function: function.into(), signature: Some(signature.into()), ..Name::default() })
}

/// `instance int64 [app] App.Main::Spin(int32)[OptimizedTier1]`.
fn dotnet(text: &str) -> Option<Name> {
    let (before, method) = text.split_once("::")?;
    let (result, class) = before.rsplit_once("] ")?;
    let (method, parameters) = method[..=method.rfind(')')?].split_once('(')?;
    let function = format!("{class}.{method}");
    let mut signature = format!("{function}({parameters}");
    // Only conversions can differ in their result alone.
    if matches!(method, "op_Explicit" | "op_Implicit" | "op_CheckedExplicit") {
        signature += &format!(" to {}", result.rsplit_once(" [")?.0);
    }
    Some(Name { signature: Some(signature), function, ..Name::default() })
}

#[test]
fn names_lose_their_tiers_and_types() {
    use Runtime::*;
    for (runtime, text, function, declared) in [
        (Node, "JS:^get size /my app/a.js:7:14", "get size", Some(("/my app/a.js", 7))),
        (Node, "JS:*f file:///my%20app/a.mjs:2:1", "f", Some(("/my app/a.mjs", 2))),
        (Node, "Eval:~ node:fs:1:1", "(anonymous)", Some(("node:fs", 1))),
        (Node, "RegExp:a b:1:2", "RegExp:a b:1:2", None),
        (Java, "long[] a.B.f(int, long)", "a.B.f", None),
        (Java, "StubRoutines (1)", "StubRoutines (1)", None),
        (DotNet, "instance uint8[] [app] A.B`1[T]::F(int32[])[PreJIT]", "A.B`1[T].F", None),
    ] {
        let name = parse(Some(runtime), text);
        let place = name.declared.as_ref().map(|(path, line)| (path.as_str(), *line));
        assert_eq!((name.function.as_str(), place), (function, declared), "{text}");
    }
}

#[test]
fn conversions_differ_in_their_results() {
    let name = parse(Some(Runtime::DotNet), "int64 [app] P::op_Explicit(class P)[QuickJitted]");
    assert_eq!(name.signature.unwrap(), "P.op_Explicit(class P) to int64");
}
