import { fail } from "../shader-error.js";
import type { Span } from "../syntax/code.js";
import type { Program } from "../syntax/program.js";
import { type Attribute, type Parameter, attributesIn, hasSpecifier, parseParameter } from "../syntax/variables.js";
import { textureType, unsupportedFeature, words } from "../syntax/vocabulary.js";
import type { Token } from "../token.js";
import type { Context, Resolver } from "./resolver.js";
import type { DataType } from "./types.js";

interface Common {
  readonly name: string;
  /** As the shader spells it, with template parameters filled in. */
  readonly type: string;
  readonly token: Token;
  /** The function constant that says whether this parameter exists. */
  readonly condition: string | undefined;
}

interface Bound extends Common {
  readonly index: number;
  /** False if only the compiler could work its number out, and `index` is a guess. */
  readonly isIndexKnown: boolean;
}

type Numbering = Pick<Bound, "index" | "isIndexKnown">;

export interface BufferParameter extends Bound {
  readonly kind: "buffer";
  readonly isPointer: boolean;
  /** In the constant address space. */
  readonly isConstant: boolean;
  readonly writes: boolean;
  /** What it points or refers to, where that is known. */
  readonly data: DataType | undefined;
}

export interface ThreadgroupParameter extends Bound {
  readonly kind: "threadgroup";
  readonly data: DataType | undefined;
}

export interface TextureParameter extends Bound {
  readonly kind: "texture";
  /** Such as "texture2d". */
  readonly shape: string;
  /** The scalar that it reads and writes. */
  readonly component: string | undefined;
  readonly writes: boolean;
}

export interface SamplerParameter extends Bound {
  readonly kind: "sampler";
}

export interface BuiltInParameter extends Common {
  readonly kind: "built-in";
  readonly attribute: string;
  readonly dimensions: number;
}

export type ArgumentParameter = BufferParameter | ThreadgroupParameter | TextureParameter | SamplerParameter;
export type KernelParameter = ArgumentParameter | BuiltInParameter;

export const builtInAttributes = words(`
  thread_position_in_grid threads_per_grid grid_size grid_origin thread_position_in_threadgroup
  thread_index_in_threadgroup threads_per_threadgroup dispatch_threads_per_threadgroup threadgroup_position_in_grid
  threadgroups_per_grid thread_index_in_simdgroup simdgroup_index_in_threadgroup simdgroups_per_threadgroup
  dispatch_simdgroups_per_threadgroup threads_per_simdgroup thread_execution_width thread_index_in_quadgroup
  quadgroup_index_in_threadgroup quadgroups_per_threadgroup dispatch_quadgroups_per_threadgroup`);

/** Marks a parameter that stands for a variable outside the kernel. */
export const inheritedAttribute = "__from_program_scope";

const argumentLimits = { buffer: 31, threadgroup: 31, texture: 128, sampler: 16 };
const otherAttributes = words(
  `buffer threadgroup texture sampler function_constant maybe_unused raster_order_group user ${inheritedAttribute}`,
);

/** A kernel's parameter list. An instantiation may spell the types again, while names and attributes stay the template's. */
export interface ParameterList {
  readonly declared: readonly Span[];
  readonly respelled: readonly Span[] | undefined;
  readonly context: Context;
}

export class ParameterReader {
  constructor(
    private readonly program: Program,
    private readonly resolver: Resolver,
    /** Our own shaders keep to each device's limits, which may be higher than Metal's. */
    private readonly isBuiltIn: boolean,
  ) {}

  read({ declared, respelled, context }: ParameterList): KernelParameter[] {
    const parameters = declared.map((span, i) => this.readOne(span, respelled?.[i] ?? span, context, i));
    return numberArguments(parameters, this.isBuiltIn);
  }

  private readOne(span: Span, typeSpan: Span, context: Context, position: number): KernelParameter {
    const { code } = this.program;
    const declared = parseParameter(code, span);
    const parameter = parseParameter(code, typeSpan);
    if (!declared || !parameter) {
      const feature = unsupportedFeature(code.text(span.start));
      const cause = feature ? `${feature} are not supported` : "expected a parameter: a type, a name and an attribute";
      fail(code.tokens[span.start], cause);
    }
    const attributes = attributesIn(code, span);
    const unknown = attributes.find(({ name }) => !builtInAttributes.has(name) && !otherAttributes.has(name));
    // Clang only warns of an attribute that it does not know. If the parameter has no other, it is a slip.
    if (unknown && !attributes.some(({ name }) => builtInAttributes.has(name) || Object.hasOwn(argumentLimits, name))) {
      const cause =
        unknown.name === "stage_in" ? "is not supported in kernels" : "is not an attribute of a kernel parameter";
      fail(code.tokens[unknown.at], `[[${unknown.name}]] ${cause}`);
    }
    const named = declared.declarator.name >= 0;
    const condition = attributes.find(({ name }) => name === "function_constant")?.operand;
    const common = {
      name: named ? code.text(declared.declarator.name) : `argument${position}`,
      type: this.spell(parameter, context),
      token: code.tokens[named ? declared.declarator.name : span.start],
      condition: condition && code.text(condition.end - 1),
    };
    return this.classify(common, parameter, attributes, context);
  }

  private classify(common: Common, parameter: Parameter, attributes: Attribute[], context: Context): KernelParameter {
    const { code } = this.program;
    const chain = this.resolver.aliasChain(parameter, context);
    const last = chain.at(-1)!;
    const typeName = this.resolver.nameOf(last.parameter.type);
    const has = (word: string): boolean => chain.some((step) => hasSpecifier(code, step.parameter, word));
    const index = (kind: ArgumentParameter["kind"]): Numbering => this.index(common, kind, attributes, context);

    const feature = this.program.named(code.text(typeName)).length === 0 && unsupportedFeature(code.text(typeName));
    if (feature) fail(code.tokens[typeName], `'${code.text(typeName)}': ${feature} are not supported`);
    const builtIn = attributes.find(({ name }) => builtInAttributes.has(name));
    if (builtIn) {
      const data = this.resolver.dataType(parameter.type, context);
      if (data && (!/^(uint|ushort)[23]?$/.test(data.name) || parameter.declarator.pointers > 0)) {
        fail(common.token, `[[${builtIn.name}]] needs uint or ushort, or a vector of two or three, not ${common.type}`);
      }
      return { ...common, kind: "built-in", attribute: builtIn.name, dimensions: data?.kind === "scalar" ? 1 : 3 };
    }
    if (code.text(typeName) === "sampler") return { ...common, kind: "sampler", ...index("sampler") };
    if (textureType.test(code.text(typeName))) {
      const [element, access] = this.resolver.templateArguments(typeName + 1, last.context);
      const component = element && this.resolver.dataType(element.span, element.context)?.name;
      const writes = access !== undefined && !/^(read|sample)$/.test(code.text(access.span.end - 1));
      return { ...common, kind: "texture", ...index("texture"), shape: code.text(typeName), component, writes };
    }

    const indirect = chain.find(({ parameter: { declarator } }) => declarator.pointers > 0 || declarator.reference);
    const { declarator } = (indirect ?? chain[0]).parameter;
    const isPointer = !declarator.reference && (declarator.pointers > 0 || declarator.extents.length > 0);
    if (!isPointer && !declarator.reference) {
      if (/^array(_ref)?$/.test(code.text(typeName)))
        fail(common.token, "arrays of textures or buffers are not supported");
      fail(
        common.token,
        `'${common.name}' needs an attribute such as [[thread_position_in_grid]], or to be a reference such as 'constant ${common.type}& ${common.name}'`,
      );
    }
    const bracketed = declarator.extents
      .map((open) => code.text(open + 1))
      .find((name) => builtInAttributes.has(name) || Object.hasOwn(argumentLimits, name));
    if (bracketed)
      fail(
        common.token,
        `an attribute needs two pairs of brackets, as in [[${bracketed}${builtInAttributes.has(bracketed) ? "" : "(0)"}]]`,
      );
    if (!["device", "constant", "threadgroup"].some(has)) {
      fail(common.token, `'${common.name}' needs an address space: device, constant or threadgroup`);
    }
    if (declarator.pointers + Number(declarator.reference) > 1 || this.holdsResources(code.text(typeName))) {
      fail(common.token, `'${common.name}' holds pointers or textures: argument buffers are not supported`);
    }
    const target = indirect ?? chain[0];
    const extents = indirect ? declarator.extents : declarator.extents.slice(1);
    const element = this.resolver.dataType(target.parameter.type, target.context);
    const data = this.resolver.withExtents(element, { ...declarator, extents }, target.context);
    if (has("threadgroup")) return { ...common, kind: "threadgroup", ...index("threadgroup"), data };
    return {
      ...common,
      kind: "buffer",
      ...index("buffer"),
      isPointer,
      isConstant: has("constant"),
      writes: !has("const") && !has("constant"),
      data,
    };
  }

  private holdsResources(typeName: string): boolean {
    const { code } = this.program;
    const isResource = (at: number): boolean =>
      /^(device|sampler)$/.test(code.text(at)) || textureType.test(code.text(at));
    return this.program
      .named(typeName)
      .flatMap((declaration) => (declaration.kind === "record" ? this.program.membersOf(declaration) : []))
      .some((member) => member.kind === "other" && code.outermost(member).some(isResource));
  }

  /** -1 when the parameter has no number. */
  private index(common: Common, kind: ArgumentParameter["kind"], attributes: Attribute[], context: Context): Numbering {
    const attribute = attributes.find(({ name }) => Object.hasOwn(argumentLimits, name));
    if (attribute && attribute.name !== kind) {
      fail(
        this.program.code.tokens[attribute.at],
        `'${common.name}' (${common.type}) takes [[${kind}(n)]], not [[${attribute.name}]]`,
      );
    }
    const index = attribute?.operand ? this.resolver.integer({ span: attribute.operand, context }) : -1;
    return { index: index ?? -1, isIndexKnown: index !== undefined };
  }

  private spell(parameter: Parameter, context: Context): string {
    const { code } = this.program;
    const words: string[] = [];
    for (
      let at = code.skipAttributes(parameter.start);
      at < parameter.declarator.initializer;
      at = code.skipAttributes(at + 1)
    ) {
      const bound = context.bound.get(code.text(at));
      if (at !== parameter.declarator.name) words.push(...(bound ? code.words(bound.span) : [code.text(at)]));
    }
    return words.join(" ").replace(/ (?=[*&<>,[\]:)])|(?<=[<[:(]) /g, "");
  }
}

/** An unnumbered argument takes the first index that is free. */
function numberArguments(parameters: KernelParameter[], isBuiltIn: boolean): KernelParameter[] {
  const owners = new Map<string, ArgumentParameter>();
  for (const parameter of parameters) {
    if (parameter.kind === "built-in" || parameter.index < 0) continue;
    const key = `${parameter.kind}(${parameter.index})`;
    const owner = owners.get(key);
    if (owner && !owner.condition) fail(parameter.token, `[[${key}]] is already taken by '${owner.name}'`);
    owners.set(key, parameter);
  }
  return parameters.map((parameter) => {
    if (parameter.kind === "built-in") return parameter;
    let { index } = parameter;
    if (index < 0) {
      for (index = 0; owners.has(`${parameter.kind}(${index})`);) index++;
      owners.set(`${parameter.kind}(${index})`, parameter);
    }
    const limit = argumentLimits[parameter.kind];
    if (index >= limit && !isBuiltIn)
      fail(parameter.token, `[[${parameter.kind}(${index})]] is past Metal's last index, ${limit - 1}`);
    return { ...parameter, index };
  });
}
