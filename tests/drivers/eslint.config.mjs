import js from "@eslint/js";

export default [
  js.configs.recommended,
  // tsc knows the browser's names.
  { files: ["web/*.js"], rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } },
];
