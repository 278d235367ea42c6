import { desugar } from "./desugar/desugar.js";
import { link } from "./link/link.js";
import { inLockstep } from "./lockstep/lockstep.js";
import { type Inclusion, type PreprocessOptions, preprocess } from "./preprocess/preprocessor.js";
import { type FunctionConstant, findFunctionConstants } from "./reflect/function-constants.js";
import { type KernelSource, findKernels, parameterSpans } from "./reflect/kernels.js";
import { type ArgumentParameter, type KernelParameter, ParameterReader } from "./reflect/parameters.js";
import { Resolver } from "./reflect/resolver.js";
import { spellsBarriersPlainly } from "./rules/barriers.js";
import { Program } from "./syntax/program.js";
import type { SourceFile, Token } from "./token.js";

export interface KernelSignature extends KernelSource {
  readonly token: Token;
  readonly parameters: readonly KernelParameter[];
  /** The parameters that a dispatch must supply. */
  readonly arguments: readonly ArgumentParameter[];
  /** Every name that the kernel might use. */
  readonly uses: ReadonlySet<string>;
}

/** The file name of our own shaders, which have every barrier that they need. */
export const builtInName = "built-in shader";

/** What a source file declares, or several that are linked. Every back end needs this, whoever compiles the code. */
export class Shader {
  /** The first, if there are several. */
  readonly file: SourceFile;
  readonly program: Program;
  /** Of several sources: the one that they make, and the standard headers that they include. */
  readonly linked: { readonly program: Program; readonly headers: ReadonlySet<string> } | undefined;
  readonly functionConstants: readonly FunctionConstant[];
  readonly resolver: Resolver;
  readonly inclusions: Inclusion[] = [];
  readonly defines: NonNullable<PreprocessOptions["defines"]>;
  /** Its code is what kernel/msl/inlining made of another shader's. */
  readonly isInlined: boolean;
  private readonly kernels: ReadonlyMap<string, KernelSource>;
  private plainBarriers: boolean | undefined;
  private readonly signatures = new Map<string, KernelSignature>();

  constructor(source: SourceFile | readonly SourceFile[], options: PreprocessOptions = {}, inlined?: Program) {
    const [files, headers] = [[source].flat(), new Set<string>()];
    const program = inlined ?? link(files.map((file) => preprocess(file, options, this.inclusions, headers)));
    this.file = files[0];
    this.linked = files.length > 1 ? { program, headers } : undefined;
    this.isInlined = inlined !== undefined;
    this.program = this.isBuiltIn || inlined ? program : inLockstep(desugar(program));
    this.defines = { ...options.defines };
    this.resolver = new Resolver(this.program);
    this.kernels = findKernels(this.program, this.resolver);
    this.functionConstants = findFunctionConstants(this.program, this.resolver);
  }

  get isBuiltIn(): boolean {
    return this.file.name === builtInName;
  }

  get kernelNames(): string[] {
    return [...this.kernels.keys()];
  }

  /** Whether compiling its one kernel also finds every mistake in the source, the code it does not use included. */
  get hasOneBuild(): boolean {
    return this.kernels.size === 1 && this.functionConstants.length === 0 && this.hasPlainBarriers;
  }

  oneKernelOfEachDefinition(): string[] {
    return [...new Map([...this.kernels.values()].map(({ definition, name }) => [definition, name])).values()];
  }

  signature(name: string): KernelSignature | undefined {
    const source = this.kernels.get(name);
    if (source && !this.signatures.has(name)) this.signatures.set(name, this.read(source));
    return this.signatures.get(name);
  }

  /** The CPU's fast path replaces barriers and SIMD functions, so the compiler would not see a mistake in their spelling. */
  private get hasPlainBarriers(): boolean {
    return (this.plainBarriers ??= this.isBuiltIn || spellsBarriersPlainly(this.program.code));
  }

  private read(source: KernelSource): KernelSignature {
    const { code } = this.program;
    const { definition, instantiation, callee, context } = source;
    const parameters = new ParameterReader(this.program, this.resolver, this.isBuiltIn).read({
      declared: parameterSpans(code, definition),
      respelled: instantiation?.kind === "function" ? parameterSpans(code, instantiation) : undefined,
      context,
    });
    // What has no name, such as a static_assert, cannot be left out, and so neither can what it uses.
    const nameless = this.program.declarations.filter(
      (declaration) =>
        !declaration.isMember &&
        !this.program.isInstantiation(declaration) &&
        this.program.namesOf(declaration).length === 0,
    );
    const restated = instantiation?.kind === "function" ? [code.inside(instantiation.parameters)] : [];
    return {
      ...source,
      token: code.tokens[callee.start],
      parameters,
      arguments: parameters.filter((parameter) => parameter.kind !== "built-in"),
      uses: this.program.namesReachedFrom([definition, callee, ...restated, ...nameless]),
    };
  }
}
