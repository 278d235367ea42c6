import type { Entry, Field, Form } from "./entries.js";

/** About what fits in JupyterLab's tooltip. */
const WIDTH = 84;

/** An editor needs the comment to give the default. Here it would be said twice. */
const STATED_DEFAULT = /(?:^|[.;:] )(?:true|false|"[^"]*"|[\d.e-]+|float32) by default\.$/i;

const fenced = (code: string): string => `\`\`\`typescript\n${code}\n\`\`\``;

export function declarationOf({ name, type, isOptional, default: value }: Field): string {
  return value && value !== "{}" ? `${name}: ${type} = ${value}` : `${name}${isOptional ? "?" : ""}: ${type}`;
}

function signatureOf(name: string, { isConstructor, parameters, returns }: Form): string {
  const [head, tail] = isConstructor ? [`new ${name}(`, ")"] : [`${name}(`, `): ${returns}`];
  // The fields are listed below, so a type that only spells them out is cut short.
  const list = parameters.map((each) =>
    declarationOf(each.fields.length > 0 && /^\{.*\}$/.test(each.type) ? { ...each, type: "{ … }" } : each),
  );
  const line = head + list.join(", ") + tail;
  return line.length <= WIDTH || list.length === 0
    ? line
    : `${head}\n${list.map((each) => `  ${each},\n`).join("")}${tail}`;
}

const item = (code: string, description: string): string =>
  `- \`\` ${code} \`\` ${description.split("\n\n")[0].replace(/\s*\n\s*/g, " ")}`
    .replace(/^- `` ([^`]*) ``/, "- `$1`")
    .trim();

/** The page for a name. `heading` stands in for the signatures of something that cannot be called. */
export function pageOf(
  name: string,
  { description = "", forms = [], members = [] }: Partial<Entry>,
  heading: string = name,
): string {
  const parameters = forms.flatMap((form) => form.parameters);
  const described = parameters.filter((each) => each.description).map((each) => item(each.name, each.description));
  const options = [...new Set(parameters.map((each) => each.name))].map((holder) => {
    const fields = parameters.flatMap((each) => (each.name === holder ? each.fields : []));
    const lines = new Set(
      fields.map((field) =>
        item(
          declarationOf(field),
          field.default ? field.description.replace(STATED_DEFAULT, ".").replace(/^\.$/, "") : field.description,
        ),
      ),
    );
    return lines.size > 0 ? `In \`${holder}\`:\n\n${[...lines].join("\n")}` : "";
  });
  const parts = [
    fenced(forms.map((form) => signatureOf(name, form)).join("\n") || heading),
    description,
    [...new Set(described)].join("\n"),
    ...options,
    members.length > 0 ? `Members: ${members.join(", ")}` : "",
  ];
  return parts.filter(Boolean).join("\n\n");
}
