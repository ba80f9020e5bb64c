//! Turns the source straight into IR. Nothing here concerns registers.
//!
//! ```text
//! function   = (fn TYPE NAME (TYPE NAME ...) expression ...)     gives its last expression
//! expression = INTEGER | STRING | NAME | (set NAME expression) | (while expression expression ...)
//!            | (NAME expression ...)
//! ```

use std::collections::{HashMap, VecDeque};
use std::ffi::CString;

use regdefs::{Calls, Operand, Signature, Type, Value};

use crate::Result;
use crate::ir::{Callee, FLOAT, INT, Op, Procedure, Prototype, TARGET, types};

/// The procedures, and the prototype of the last.
pub fn program(source: &str, imports: Vec<(&str, Prototype)>) -> Result<(Vec<Procedure>, Prototype)> {
    // Every second piece is a string, which stands for its address.
    let pieces = source.split('"').enumerate().map(|(number, piece)| match number % 2 {
        0 => Ok(piece.replace('(', " ( ").replace(')', " ) ")),
        _ => Ok(format!(" {} ", CString::new(piece.replace("\\n", "\n"))?.into_raw() as i64)),
    });
    let source = pieces.collect::<Result<String>>()?;
    let tokens = source.split_whitespace().collect();
    let mut parser = Parser { tokens, functions: imports.into_iter().collect(), ..Parser::default() };
    let mut procedures = Vec::new();
    loop {
        let prototype = parser.function(Callee::Compiled(procedures.len()))?;
        procedures.push(std::mem::take(&mut parser.procedure));
        if parser.tokens.is_empty() {
            return Ok((procedures, prototype));
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    tokens: VecDeque<&'a str>,
    functions: HashMap<&'a str, Prototype>,
    variables: HashMap<&'a str, Value>,
    procedure: Procedure,
}

impl<'a> Parser<'a> {
    fn function(&mut self, callee: Callee) -> Result<Prototype> {
        let ("(", "fn", result, name, "(") =
            (self.token()?, self.token()?, self.ty()?, self.token()?, self.token()?)
        else {
            return Err("expected `(fn TYPE NAME (`".into());
        };
        self.variables.clear();
        let params = self.list(|parser| {
            let (ty, name) = (parser.ty()?, parser.token()?);
            Ok(parser.variable(name, ty))
        })?;
        let prototype = Prototype { callee, params: types(&params), is_variadic: false, result };
        self.functions.insert(name, prototype.clone());

        let signature = Signature::new(&prototype.params, std::slice::from_ref(&result));
        let entry = self.procedure.code.add_entry(&TARGET, signature, &params)?;
        let last = self.list(Self::expression)?.pop().ok_or("a function needs a body")?;
        self.procedure.code.add_return(&entry, &[last])?;
        Ok(prototype)
    }

    fn expression(&mut self) -> Result<Value> {
        match self.token()? {
            "(" => match self.token()? {
                "set" => self.assignment(),
                "while" => self.repetition(),
                name => self.application(name),
            },
            word if word.starts_with(char::is_alphabetic) => {
                Ok(*self.variables.get(word).ok_or(format!("unknown variable `{word}`"))?)
            }
            word => Ok(self.procedure.literal(word.parse().map_err(|_| format!("unexpected `{word}`"))?)),
        }
    }

    fn assignment(&mut self) -> Result<Value> {
        let name = self.token()?;
        let [value] = self.list(Self::expression)?[..] else { return Err("`set` takes one value".into()) };
        let variable = self.variable(name, value.ty);
        self.procedure.code.copy(variable, value);
        if variable.ty == value.ty { Ok(variable) } else { Err(format!("`{name}` has another type").into()) }
    }

    fn repetition(&mut self) -> Result<Value> {
        let [test, body, exit] = [(); 3].map(|()| self.procedure.code.block());
        self.procedure.code.jump(test, []);
        self.procedure.code.switch_to(test);
        let condition = self.expression()?;
        self.procedure.code.inst("branch", [Operand::read(condition)]).to(body, []).to(exit, []);
        self.procedure.code.switch_to(body);
        self.list(Self::expression)?;
        self.procedure.code.jump(test, []);
        self.procedure.code.switch_to(exit);
        if condition.ty == INT { Ok(condition) } else { Err("`while` tests an integer".into()) }
    }

    fn application(&mut self, name: &str) -> Result<Value> {
        let inputs = self.list(Self::expression)?;
        let (op, ty) = match (name, &types(&inputs)[..]) {
            ("+", &[a, b]) if a == b => (Op::Add, a),
            ("-", &[a, b]) if a == b => (Op::Subtract, a),
            ("*", &[a, b]) if a == b => (Op::Multiply, a),
            ("/", [FLOAT, FLOAT]) => (Op::Divide, FLOAT),
            ("%", [INT, INT]) => (Op::Remainder, INT),
            ("<", [INT, INT]) => (Op::Less, INT),
            ("float", [INT]) => (Op::ToFloat, FLOAT),
            (_, types) => {
                let takes =
                    |it: &&Prototype| it.params == types || it.is_variadic && types.starts_with(&it.params);
                let function = self.functions.get(name).filter(takes);
                return self
                    .procedure
                    .call(function.ok_or(format!("no `{name}` takes these arguments"))?, &inputs);
            }
        };
        Ok(self.procedure.compute(op, ty, &inputs))
    }

    /// Items up to a closing parenthesis.
    fn list(&mut self, item: fn(&mut Self) -> Result<Value>) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        while self.tokens.front() != Some(&")") {
            items.push(item(self)?);
        }
        self.token().map(|_| items)
    }

    fn ty(&mut self) -> Result<Type> {
        match self.token()? {
            "int" => Ok(INT),
            "float" => Ok(FLOAT),
            other => Err(format!("unknown type `{other}`").into()),
        }
    }

    fn token(&mut self) -> Result<&'a str> {
        Ok(self.tokens.pop_front().ok_or("the source ends early")?)
    }

    fn variable(&mut self, name: &'a str, ty: Type) -> Value {
        *self.variables.entry(name).or_insert_with(|| self.procedure.code.value(ty))
    }
}
