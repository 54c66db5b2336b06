{{- with .Values.ingress }}
{{- if .enabled }}
{{- $names := list (required "set ingress.host to the API's name" .host) }}
{{- with .previewDomain }}{{ $names = append $names (printf "*.%s" .) }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Release.Name }}
  labels: {{- include "airlock.labels" (list $ "daemon") | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecretName }}
  tls:
    - {hosts: {{ toJson $names }}, secretName: {{ quote . }}}
  {{- end }}
  rules:
    {{- range $names }}
    - host: {{ quote . }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $.Release.Name }}, port: {name: api}}}}
    {{- end }}
{{- end }}
{{- end }}
