{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "airlock.labels" (list . "daemon") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "airlock.labels" (list . "daemon") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
