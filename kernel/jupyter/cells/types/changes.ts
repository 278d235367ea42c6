const PROPERTY_ASSIGNMENT = /(\bthis)?\.([\p{ID_Continue}$]+)\s*(?:\?\?|\|\|)?=(?![=>])/gu;
const FIELDS_AT_ONCE = /\bObject\.assign\(this,\s*\{([^}]*)/g;

/** What cells have done to their values, which the types from their declarations do not show. */
export class Changes {
  /** The names of the properties that were assigned to, which may be what made them. */
  readonly properties = new Set<string>();
  /** The same for those that a class assigned to `this`. */
  readonly fields = new Set<string>();
  /** The variables that were given another kind of value, as in `data = tensor(data)`. */
  readonly variables = new Set<string>();

  /** Call it for each cell, just before that is checked. */
  note({ code, declared }: { code: string; declared: readonly { name: string }[] }): void {
    for (const { name } of declared) this.variables.delete(name);
    for (const [, self, name] of code.matchAll(PROPERTY_ASSIGNMENT)) (self ? this.fields : this.properties).add(name);
    for (const [, keys] of code.matchAll(FIELDS_AT_ONCE))
      for (const name of keys.match(/[\p{ID_Continue}$]+/gu) ?? []) this.fields.add(name);
  }
}
