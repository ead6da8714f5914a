/** `is<Expected>()(value)` compiles only if the value has just that type, so not if it is `any`. */
export declare function is<Expected>(): <Actual>(value: Actual, ...same: Same<Actual, Expected>) => void;
type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? [] : [never];
