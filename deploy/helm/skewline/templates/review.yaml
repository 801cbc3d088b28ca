{{- $name := printf "%s-review" (include "skewline.fullname" .) -}}
{{- $exposed := include "skewline.reviewExposed" . -}}
{{- if and .Values.review.userHeader (not (and .Values.networkPolicy.enabled .Values.networkPolicy.reviewFrom)) -}}
{{- fail "any pod could send review.userHeader; set networkPolicy.enabled, and name your proxy in networkPolicy.reviewFrom" -}}
{{- end -}}
{{- if and .Values.review.ingress.enabled (not $exposed) -}}
{{- fail "an Ingress would show payments to anyone; set review.tokensSecret or review.userHeader" -}}
{{- end -}}
{{- if .Values.review.enabled }}
{{ include "skewline.deployment" (dict "root" . "role" "review") }}
{{- end }}
{{- if $exposed }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "skewline.labels" . | nindent 4 }}
spec:
  selector: {{- include "skewline.selector" . | nindent 4 }}
    app.kubernetes.io/component: review
  ports:
    - {name: review, port: 80, targetPort: review}
{{- end }}
{{- with .Values.review.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "skewline.labels" $ | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ required "an Ingress needs review.ingress.host" .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $name }}, port: {name: review}}
{{- end }}
{{- end }}
