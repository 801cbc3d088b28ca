global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: skewline
    static_configs:
      - targets: ["skewline:8080"]
        labels: {namespace: compose}
