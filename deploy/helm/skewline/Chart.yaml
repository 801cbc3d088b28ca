apiVersion: v2
name: skewline
description: Active learning for rare events on Kafka
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
