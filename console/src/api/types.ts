// The types that scripts/generate_sdks.py makes of openapi.json.
export type * from "../../../sdk/typescript/src/generated/types";
