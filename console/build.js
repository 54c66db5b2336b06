// Bundles the console into the folder that the argument names. The daemon serves that folder's files.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { argv } from "node:process";

import { build } from "esbuild";

const folder = argv[2];
rmSync(folder, { recursive: true, force: true });
cpSync("public", folder, { recursive: true });
const { metafile } = await build({
  entryPoints: { console: "src/main.tsx", style: "src/style/index.css" },
  outdir: folder,
  bundle: true,
  splitting: true,
  format: "esm",
  minify: true,
  metafile: true,
  legalComments: "none",
});

const bundled = new Set(
  Object.keys(metafile.inputs).flatMap((path) => path.match(/(?<=^node_modules\/)(@[^/]+\/)?[^/]+/g) ?? []),
);
const licenses = [...bundled].map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`);
writeFileSync(`${folder}/licenses.txt`, licenses.join("\n\n"));
