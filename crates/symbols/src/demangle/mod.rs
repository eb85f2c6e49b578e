//! From a linker's symbol to the name that its author wrote.

mod itanium;

use msvc_demangler::DemangleFlags;
use wperf_profile::symbols::Function;

/// Longer symbols are left as they are: a demangler's output can grow much faster than its input.
const MAX_SYMBOL: usize = 16 << 10;
/// Microsoft's compiler replaces a longer symbol with its hash.
const MAX_MICROSOFT_SYMBOL: usize = 4096;

/// The function that a Rust, C++ (Itanium or Microsoft) or plain symbol names.
pub fn demangle(symbol: &str) -> Function {
    let demangled = (symbol.len() <= MAX_SYMBOL)
        .then(|| rust(symbol).or_else(|| itanium(symbol)).or_else(|| microsoft(symbol)));
    let (name, signature) = demangled.flatten().unwrap_or_else(|| (symbol.to_owned(), None));
    function(name, signature)
}

/// A function whose signature is kept only if it says more than the name.
pub fn function(name: String, signature: Option<String>) -> Function {
    let signature = signature.filter(|signature| *signature != name);
    Function { name, signature, ..Function::default() }
}

/// Microsoft's compiler calls an inlined constructor `{ctor}`, and a destructor `{dtor}`. This
/// gives that ending of `name`, and what the function is called when it is not inlined.
pub fn proper_member_name(name: &str) -> Option<(&'static str, String)> {
    let (class, placeholder, tilde) = match name.rsplit_once("::")? {
        (class, "{ctor}") => (class, "{ctor}", ""),
        (class, "{dtor}") => (class, "{dtor}", "~"),
        _ => return None,
    };
    let mut depth = 0;
    let last_colon = class.rfind(|letter| {
        depth += i32::from(letter == '>') - i32::from(letter == '<');
        depth == 0 && letter == ':'
    });
    Some((placeholder, format!("{tilde}{}", &class[last_colon.map_or(0, |at| at + 1)..])))
}

fn rust(symbol: &str) -> Option<(String, Option<String>)> {
    if !(symbol.starts_with("_R") || symbol.starts_with("_ZN")) {
        return None;
    }
    Some((format!("{:#}", rustc_demangle::try_demangle(symbol).ok()?), None))
}

fn itanium(symbol: &str) -> Option<(String, Option<String>)> {
    // A compiler's clones of a function, such as `.cold`, go by the function's name.
    // The name of the type that GCC gives a coroutine's frame has a dot too.
    let mut dots = symbol.match_indices('.').map(|(at, _)| at);
    let end = dots.find(|&at| !symbol[at..].starts_with(".Frame"));
    let (mangled, clone) = symbol.split_at(end.unwrap_or(symbol.len()));
    let (name, signature) = itanium::demangle(mangled)?;
    // Even a mangled signature keeps overloads apart.
    let signature = signature.unwrap_or_else(|| mangled.to_owned());
    let clone = if clone.is_empty() { String::new() } else { format!(" [clone {clone}]") };
    Some((name, Some(signature + &clone)))
}

fn microsoft(symbol: &str) -> Option<(String, Option<String>)> {
    const SHALLOW: usize = 256;
    if !symbol.starts_with('?') || symbol.len() > MAX_MICROSOFT_SYMBOL || could_explode(symbol) {
        return None;
    }
    if symbol.len() <= SHALLOW {
        return microsoft_unchecked(symbol);
    }
    // The demangler recurses without limit, as deep as the symbol is long.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(symbol.len() << 13);
        thread.spawn_scoped(scope, || microsoft_unchecked(symbol)).ok()?.join().ok()?
    })
}

/// A digit copies an earlier parameter, so each function type, which ends in `Z`, can multiply the
/// size of the one before it. Digits between angle brackets are part of a name.
fn could_explode(symbol: &str) -> bool {
    let copies = symbol.split('Z').map(|part| {
        let outside_names = part.split(['<', '>']).step_by(2).flat_map(str::bytes);
        outside_names.filter(u8::is_ascii_digit).count().max(1)
    });
    copies.fold(1, usize::saturating_mul) > 100_000
}

fn microsoft_unchecked(symbol: &str) -> Option<(String, Option<String>)> {
    let style = DemangleFlags::NO_ACCESS_SPECIFIERS
        | DemangleFlags::NO_FUNCTION_RETURNS
        | DemangleFlags::NO_MEMBER_TYPE
        | DemangleFlags::NO_MS_KEYWORDS
        | DemangleFlags::NO_CLASS_TYPE
        | DemangleFlags::SPACE_AFTER_COMMA
        | DemangleFlags::HUG_TYPE;
    let name = msvc_demangler::demangle(symbol, style | DemangleFlags::NAME_ONLY).ok()?;
    Some((name, msvc_demangler::demangle(symbol, style).ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inlined_constructors_are_named_after_their_class() {
        let member = |name| proper_member_name(name).map(|(_, member)| member);
        assert_eq!(member("std::locale::{dtor}").unwrap(), "~locale");
        assert_eq!(member("std::vector<a::B<int> >::{ctor}").unwrap(), "vector<a::B<int> >");
        assert_eq!(member("std::locale::name"), None);
    }

    #[test]
    fn names_have_no_parameters_and_signatures_do() {
        for (symbol, name, signature) in [
            ("x_mul", "x_mul", None),
            ("i", "i", None),
            ("RNG_next", "RNG_next", None),
            ("parse.part.0", "parse.part.0", None),
            ("_Zebra", "_Zebra", None),
            ("_ZNK3geo5Shape4areaEi", "geo::Shape::area", Some("geo::Shape::area(int) const")),
            ("_Z3maxIiET_S0_S0_", "max<int>", Some("int max<int>(int, int)")),
            ("_Z4workv.cold", "work", Some("work() [clone .cold]")),
            (
                "_Z5servePZ5serveiE15_Z5servei.Frame.actor",
                "serve",
                Some("serve(serve(int)::_Z5servei.Frame*) [clone .actor]"),
            ),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write", None),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write", None),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar", None),
            ("?area@Shape@geo@@QEAAHH@Z", "geo::Shape::area", Some("geo::Shape::area(int)")),
        ] {
            let function = demangle(symbol);
            assert_eq!((&*function.name, function.signature.as_deref()), (name, signature));
        }
    }
}
