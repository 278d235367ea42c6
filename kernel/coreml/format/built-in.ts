// The kinds of model whose weights or code are part of Apple's systems, and not in the file.

const BUILT_IN: ReadonlyMap<string, string> = new Map([
  ["visionFeaturePrint", "image feature extractor"],
  ["audioFeaturePrint", "sound feature extractor"],
  ["soundAnalysisPreprocessing", "sound feature extractor"],
  ...["textClassifier", "wordTagger", "wordEmbedding", "gazetteer"].map((kind) => [kind, "text models"] as const),
]);

export function refuseBuiltIn(kind: string | undefined): void {
  if (!BUILT_IN.has(kind!)) return;
  throw new Error(
    `it needs Apple's built-in ${BUILT_IN.get(kind!)} (${kind}), which the file does not hold, so it runs only on a Mac. ` +
      'There, load it with { runtime: "apple" }',
  );
}
