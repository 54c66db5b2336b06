apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "airlock.labels" (list . "daemon") | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "airlock.labels" (list . "daemon") | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.ports.api }}, targetPort: api}
