apiVersion: 1
providers:
  - {name: skewline, type: file, options: {path: /dashboards}}
