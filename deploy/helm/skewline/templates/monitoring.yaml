{{- $name := include "skewline.fullname" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  labels: {{- include "skewline.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A pod that cannot reach Kafka is not ready, and is the one whose metrics matter.
  publishNotReadyAddresses: true
  selector: {{- include "skewline.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ merge (include "skewline.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "skewline.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ merge (include "skewline.labels" . | fromYaml) .Values.prometheusRule.labels | toJson }}
spec:
  {{- /* Each release watches just its own series. */}}
  {{- $scope := printf "namespace=%q, name=%q" .Release.Namespace .Values.name }}
  {{- $rules := regexReplaceAll "(skewline_\\w+)" (.Files.Get "files/alerts.yaml") (printf "${1}{%s}" $scope) }}
  {{- $rules | replace "}{" ", " | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{ merge (include "skewline.labels" . | fromYaml) .Values.dashboard.labels | toJson }}
data:
  skewline.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
