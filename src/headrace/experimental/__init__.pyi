from headrace.data._optional import Optional as Optional
