global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each cluster. The alerts and the dashboard expect a name that starts with "torpor".
  - job_name: torpor
    static_configs:
      # The --api address of every node.
      - targets: ["127.0.0.1:7070"]
