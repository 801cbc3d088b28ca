apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "skewline.fullname" . }}
  labels: {{- include "skewline.labels" . | nindent 4 }}
data:
  skewline.yaml: | {{- include "skewline.config" . | nindent 4 }}
