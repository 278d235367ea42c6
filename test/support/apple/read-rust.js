// Reads the declarations in one of objc2's generated files. Its layout is regular enough for patterns.

/** Splits at the commas that no bracket encloses. */
export function splitList(text) {
  const parts = [""];
  let depth = 0;
  for (const piece of text.match(/->|[^]/g) ?? []) {
    depth += Number("<([".includes(piece)) - Number(">)]".includes(piece));
    if (piece === "," && depth === 0) parts.push("");
    else parts[parts.length - 1] += piece;
  }
  return parts.map((part) => part.trim()).filter(Boolean);
}

const all = (text, pattern) => [...text.matchAll(pattern)];
const SIGNATURE = String.raw`fn (?:r#)?(\w+)\s*\(([^;{]*?)\)\s*(?:-> ([^;{]+))?;`;

function signature(list, result) {
  const parameters = splitList(list);
  const isInstance = /^(&self|this:)/.test(parameters[0] ?? "");
  const types = parameters.slice(Number(isInstance)).map((parameter) => parameter.replace(/^[\w#]+:\s*/, ""));
  return { isInstance, types, result: result?.trim() };
}

function methodsIn(body) {
  const pattern = new RegExp(String.raw`#\[unsafe\(method\(([\w:]+)\)\)\][^;]*?${SIGNATURE}`, "g");
  return all(body, pattern).map(([, selector, , list, result]) => ({ selector, ...signature(list, result) }));
}

const namesIn = (generics = "") => splitList(generics).map((parameter) => /^\w+/.exec(parameter)[0]);

function enumsIn(text) {
  return all(text, /^\/\/ (NS_\w+).*\n(?:#.*\n)*pub struct (\w+)\(pub (\w+)\);([^]*?)^}/gm).map(
    ([, macro, name, type, body]) => ({
      isOptions: macro === "NS_OPTIONS",
      name,
      type,
      cases: all(body, /(?:alias = "(\w+)"\)\][^;]*?)?const (\w+)(?:: Self)? =\s*([^;]+);/g).map(
        ([, alias, short, value]) => ({ name: alias ?? short, short, value }),
      ),
    }),
  );
}

export function readRust(source) {
  const text = source.replace(/^\s*\/\/[/!].*\n/gm, "").replace(/^\s*#\[(cfg\([^\]]*\)|deprecated.*)\]\n/gm, "");
  const conformances = all(text, /unsafe impl(?:<[^{]*?>)?\s+(\w+)\s+for\s+(\w+)(?:<[^{]*>)?\s*\{\s*\}\s*\);/g);
  return {
    classes: all(text, /extern_class!\(\s*#\[unsafe\(super\((\w+)[^;]*?pub struct (\w+)(?:<([^;]*)>)?;/g).map(
      ([, parent, name, generics]) => ({
        name,
        parent,
        generics: namesIn(generics),
        protocols: conformances.filter((match) => match[2] === name).map((match) => match[1]),
      }),
    ),
    protocols: all(text, /^extern_protocol!\([^{]*?pub unsafe trait (\w+)(?::([^{]*))?\s*\{([^]*?)^\);/gm).map(
      ([, name, parents = "", body]) => ({ name, parents: parents.match(/\w+/g) ?? [], methods: methodsIn(body) }),
    ),
    categories: all(text, /^impl(?:<[^{]*?>)?\s+(\w+)(?:<[^{]*>)?\s*\{\s*extern_methods!\(([^]*?)^}/gm).map(
      ([, owner, body]) => ({ owner, methods: methodsIn(body) }),
    ),
    enums: enumsIn(text),
    structs: all(text, /^pub struct (\w+) \{([^}]*)\}/gm).map(([, name, body]) => ({
      name,
      fields: all(body, /pub (\w+): ([^,]+),/g).map(([, field, type]) => ({ name: field, type })),
    })),
    aliases: all(text, /^pub type (\w+) =\s*([^;]+);/gm).map(([, name, type]) => ({ name, type })),
    constants: all(text, /^pub const (\w+): (\w+) =\s*([^;]+);/gm).map(([, name, type, value]) => ({
      name,
      type,
      value,
    })),
    globals: all(text, /^ {4}pub static (\w+):\s*([^;]+);/gm).map(([, name, type]) => ({ name, type })),
    functions: all(text, new RegExp(String.raw`extern "C-unwind" \{\s*(?:#.*\s*)*(?:pub )?${SIGNATURE}`, "g")).map(
      ([, name, list, result]) => ({ name, ...signature(list, result) }),
    ),
  };
}

/** The selectors, classes, protocols and enum cases of a file, in any version of objc2's syntax. */
export function namesDeclaredIn(source) {
  const pattern =
    /method(?:_id)?\((?:@__retain_semantics \w+ )?([\w:]+)\)|(?:struct|trait|const) (\w+)|alias = "(\w+)"/g;
  return all(source, pattern).map(([, ...names]) => names.find(Boolean));
}
